# aten.log_sigmoid.default on onnx: output is -0.000884566398, expected -0.000884540274; off by 449 ulps,
# eager by 0.19, budget 47
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.logsigmoid(x)

def inputs():
    x = torch.tensor(7.03)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.8e-09, equal_nan=True)
