# aten.special_expm1.default on onnx: output is -1.00135803e-05, expected -9.99994975e-06; off by 14,987 ulps,
# eager by 0.025, budget 26
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x):
    return torch.special.expm1(x)

def inputs():
    x = torch.tensor(-1e-05)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.4e-11, equal_nan=True)
