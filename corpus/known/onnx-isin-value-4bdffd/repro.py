# On onnx, output is 1, expected 0
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(elements, test_elements):
    return torch.isin(elements, test_elements)

def inputs():
    elements = torch.tensor(1.0)
    test_elements = torch.zeros([0])
    return elements, test_elements

class Model(torch.nn.Module):
    def forward(self, elements, test_elements):
        return fn(elements, test_elements)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
