# On onnx, output 0[0, 0] is 0, expected -0.99998 (1 of 2 elements are wrong); off by 1 (100%), rounding
# explains 5.1e-06
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, running_mean, running_var):
    t0 = torch.ops.aten._native_batch_norm_legit.default(x, None, None, running_mean, running_var, True, 0.1, 1e-05)
    return (t0, running_mean, running_var)

def inputs():
    x = torch.tensor([[1.0], [2.0]])
    running_mean = torch.tensor([1.0])
    running_var = torch.tensor([1.0])
    return x, running_mean, running_var

class Model(torch.nn.Module):
    def forward(self, x, running_mean, running_var):
        return fn(x, running_mean, running_var)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
actual = tested(*inputs())[0]
expected = torch.tensor(-0.9999800005999799, dtype=torch.float64).to(torch.float32)  # worked out in float64
torch.testing.assert_close(actual[0, 0], expected, rtol=0, atol=5.2e-06, equal_nan=True)
