# aten.fft_irfft.default on onnx: output[36] is 0.0660502911, expected 0.0657178534 (1 of 508 elements are
# wrong); off by 4.46e+04 ulps, eager by 66, budget 8.4e+03
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.ops.aten.fft_irfft.default(x, None, 0)

def inputs():
    x = torch.load(__file__.removesuffix('repro.py') + 'x-0.pt', 'cpu')
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[36], expected[36], rtol=0, atol=6.3e-05, equal_nan=True)
