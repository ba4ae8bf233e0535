"""A module as a function that is also given its weights, its buffers and its mode."""

import copy
import functools
import inspect
import logging
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from difftest.core.text import source
from difftest.core.user_code import assembly, loading

_log = logging.getLogger(__name__)
# The attributes of a module that may lead back to it. Others, such as an extension's handle, often cannot be copied.
_COPIED = (dict, list, tuple, set, torch.nn.Module, types.MethodType, functools.partial)
Names = Sequence[str]


def taking_state(module: Any, names: Names, updated: Names, own: Names, cast: Names) -> Any:
    """`module` as a function that is given its tensors `names` as `with_state`, and its mode as `in_training`."""
    held = dict([*module.named_parameters(), *module.named_buffers()])
    first = {id(tensor): name for name, tensor in held.items()}
    places = [
        (first[id(tensor)], owner, table, key)
        for owner in module.modules()
        for table in ("_parameters", "_buffers")
        for key, tensor in getattr(owner, table).items()
        if tensor is not None and first[id(tensor)] in (*names, *own)
    ]

    def call(*args: Any, with_state: Any, in_training: bool, cast_to: Any = None, **kwargs: Any) -> Any:
        given = {name: with_state[index] for index, name in enumerate(names)}
        state = {name: tensor.clone() if name in updated else tensor for name, tensor in given.items()}
        for name in own:
            state[name] = held[name].detach().to(cast_to if name in cast else held[name].dtype, copy=True)
        if module.training != in_training:
            module.train(in_training)
        # They stay in place afterwards, since a backward may read them again, as checkpointing does.
        for name, owner, table, key in places:
            getattr(owner, table)[key] = state[name]
        result = module(*args, **kwargs)
        with torch.no_grad():
            for name, owner, table, key in places:
                now = getattr(owner, table)[key]
                if name in given and now is not given[name] and now is not None and now.shape == given[name].shape:
                    given[name].copy_(now)
        return result

    return call


def copy_of(module: torch.nn.Module) -> torch.nn.Module:
    """A copy whose tensors can be replaced without a change to the original. It shares their memory."""
    values = [value for owner in module.modules() for value in vars(owner).values() if not isinstance(value, _COPIED)]
    return copy.deepcopy(module, {id(value): value for value in (*values, *module.parameters(), *module.buffers())})


class Stateful(loading.Built):
    """Stands for a module in a case, whose last inputs are then the weights and buffers `names`.

    The module works on copies of the `updated` buffers, so that it may replace them as well as write to them. It gets
    fresh copies of the tensors that stay its `own`, of which those in `cast` take the call's dtype. `role` is what a
    reproducer calls it.
    """

    def __init__(self, module: torch.nn.Module, role: str, names: Names, updated: Names, own: Names, cast: Names):
        self.module, self._role, self.__name__ = copy_of(module), role, "model"
        self._arguments = (tuple(names), tuple(updated), tuple(own), tuple(cast))
        # One copy for each mode, so that the mode that it came in keeps its frozen layers.
        self._calls: dict[bool, Callable[..., Any]] = {
            mode: taking_state(copy_of(module), *self._arguments) for mode in (False, True)
        }
        try:
            self.__signature__ = inspect.signature(module.forward)
        except (TypeError, ValueError):
            _log.debug("%s has no signature", type(module).__name__, exc_info=True)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._calls[kwargs["in_training"]](*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stateful, (self.module, self._role, *self._arguments)

    def prepare(self, device: Any) -> None:
        """A module has nothing to build."""

    def notes(self) -> Sequence[str]:
        return ()

    def script(self) -> tuple[list[str], str]:
        lines: list[str] = []
        module = assembly.text(self.to_json()["state of"], lines.extend)
        helpers = ["\n".join(["", *source.copy_of(helper), ""]) for helper in (assembly.assemble, taking_state)]
        name = f"{self._role}_module"
        return [*lines, *helpers, f"{name} = taking_state({module}, {', '.join(map(repr, self._arguments))})"], name

    def to_json(self) -> dict[str, Any]:
        parts = assembly.take_apart(self.module, blank=self._arguments[0])
        return {"state of": parts, "arguments": [list(names) for names in self._arguments], "role": self._role}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Stateful":
        return cls(assembly.load(data["state of"]), data["role"], *data["arguments"])
