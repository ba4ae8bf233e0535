# On compiled, RuntimeError: aten::scaled_dot_product_attention() Expected a value of type 'Optional[float]'
# for argument 'scale' but instead found type 'FakeTensor'.
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x0, x1, x2, other3, x6):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.div(t0, other3)
    t4 = torch.transpose(t1, -2, -1)
    t5 = torch.matmul(t3, t4)
    t6 = torch.eq(x6, 0)
    t7 = t6.view([2, 1, 1, -1])
    t8 = t7.expand([2, 2, 2, 2])
    t9 = torch.full([], -inf, dtype=torch.float64, device='cpu')
    t10 = torch.masked_fill(t5, t8, t9)
    t11 = torch.softmax(t10, -1)
    return torch.matmul(t11, t2)

def inputs():
    x0 = torch.arange(1, 9).to(torch.float64).reshape([2, 2, 1, 2])
    x1 = torch.tensor([[[[-0.7337176677654894, -0.9678938118891317], [-0.9630870698576585,
        0.2657607503070803]], [[1.5675138805566826, 2.930316684930817], [0.44919485376440704,
        0.41438577614949557]]]], dtype=torch.float64)
    x2 = torch.tensor([[[[-4.164086704872928, 0.04457953828868771], [0.14667890032587533,
        0.04754461559086681]], [[-1.0063198656884316, -0.8853845331882055], [3.9998138921134907,
        0.41854269093994145]]]], dtype=torch.float64)
    other3 = torch.tensor(-0.46368205010060937, dtype=torch.float64)
    x6 = torch.tensor([[1.0, 0.0], [0.0, 1.0]])
    return x0, x1, x2, other3, x6

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
