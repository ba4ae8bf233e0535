"""An honest compiler that keeps 16-bit intermediates in float32, as a fusing one does."""

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.utils._pytree import tree_map

NARROW = (torch.float16, torch.bfloat16)
REDUCTIONS = ("sum", "mean", "amax", "amin", "argmax", "argmin", "max", "min", "prod", "var", "cumsum", "_softmax")
# Their meaning depends on the dtype, so that computing them wider would be another function.
BY_DTYPE = ("nan_to_num", "nextafter", "frexp")


class Fused(torch.fx.Interpreter):
    def run_node(self, node):
        if node.op == "output":
            return tree_map(self.stored, node.args[0])
        if not isinstance(node.target, torch._ops.OpOverload) or node.target.is_view:
            return super().run_node(node)
        name = node.target.overloadpacket.__name__
        fuses = (torch.Tag.pointwise in node.target.tags or name in (*REDUCTIONS, "_to_copy")) and name not in BY_DTYPE
        args, kwargs = tree_map(self.wide if fuses else self.stored, (tuple(node.args), dict(node.kwargs)))
        return node.target(*args, **kwargs)

    def wide(self, argument):
        if isinstance(argument, torch.dtype):
            return torch.float32 if argument in NARROW else argument
        value = self.env[argument] if isinstance(argument, torch.fx.Node) else argument
        return value.float() if isinstance(value, torch.Tensor) and value.dtype in NARROW else value

    def stored(self, argument):
        if not isinstance(argument, torch.fx.Node):
            return argument
        value = self.env[argument]
        return value.to(argument.meta["val"].dtype) if isinstance(value, torch.Tensor) else value


def fused(graph, example):
    return aot_autograd(fw_compiler=lambda inner, _: make_boxed_func(Fused(inner).run))(graph, example)
