# On eager, self1 afterwards is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf, nan
import torch

def fn(self0, self1, grads0, grads1, exp_avgs0, exp_avgs1, exp_avg_sqs0, exp_avg_sqs1, max_exp_avg_sqs0, max_exp_avg_sqs1, state_steps0, state_steps1):
    return torch.ops.aten._fused_adam_.default([self0, self1], [grads0, grads1], [exp_avgs0, exp_avgs1], [exp_avg_sqs0, exp_avg_sqs1], [max_exp_avg_sqs0, max_exp_avg_sqs1], [state_steps0, state_steps1], lr=0.1, beta1=0.9, beta2=0.0, weight_decay=0.0, eps=1e-08, amsgrad=True, maximize=False)

def inputs():
    self0 = torch.tensor(1.0)
    self1 = torch.tensor(1.0)
    grads0 = torch.tensor(1.0)
    grads1 = torch.tensor(1.0)
    exp_avgs0 = torch.tensor(1.0)
    exp_avgs1 = torch.tensor(1.0)
    exp_avg_sqs0 = torch.tensor(1.0)
    exp_avg_sqs1 = torch.tensor(inf)
    max_exp_avg_sqs0 = torch.tensor(1.0)
    max_exp_avg_sqs1 = torch.tensor(1.0)
    state_steps0 = torch.tensor(1.0)
    state_steps1 = torch.tensor(1.0)
    return self0, self1, grads0, grads1, exp_avgs0, exp_avgs1, exp_avg_sqs0, exp_avg_sqs1, max_exp_avg_sqs0, max_exp_avg_sqs1, state_steps0, state_steps1

torch.set_num_threads(1)
tested = fn
tested(*(args := inputs()))
actual = args[1]
expected = torch.tensor(nan, dtype=torch.float64).to(torch.float32)  # worked out in float64
torch.testing.assert_close(actual, expected, equal_nan=True)
