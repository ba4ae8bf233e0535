# On eager, max_exp_avg_sqs0 afterwards is 1, expected nan
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf, nan
import torch

def fn(self0, grads0, exp_avgs0, exp_avg_sqs0, max_exp_avg_sqs0, state_steps0, lr):
    return torch.ops.aten._fused_adamw_.tensor_lr([self0], [grads0], [exp_avgs0], [exp_avg_sqs0], [max_exp_avg_sqs0], [state_steps0], lr=lr, beta1=0.9, beta2=0.0, weight_decay=0.0, eps=1e-08, amsgrad=True, maximize=False)

def inputs():
    self0 = torch.tensor(1.0)
    grads0 = torch.tensor(-inf)
    exp_avgs0 = torch.tensor(1.0)
    exp_avg_sqs0 = torch.tensor(inf)
    max_exp_avg_sqs0 = torch.tensor(1.0)
    state_steps0 = torch.tensor(1.0)
    lr = torch.tensor(0.0)
    return self0, grads0, exp_avgs0, exp_avg_sqs0, max_exp_avg_sqs0, state_steps0, lr

torch.set_num_threads(1)
tested = fn
tested(*(args := inputs()))
actual = args[4]
expected = torch.tensor(nan, dtype=torch.float64).to(torch.float32)  # worked out in float64
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
