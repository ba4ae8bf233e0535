# On compiled-triton, RuntimeError: false INTERNAL ASSERT FAILED at
# "/__w/pytorch/pytorch/build/aten/src/ATen/RegisterFunctionalization_3.cpp":24699, please report a bug to ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(self0, grads0, exp_avgs0, exp_avg_sqs0, state_steps0):
    return torch.ops.aten._fused_adamw_.default([self0], [grads0], [exp_avgs0], [exp_avg_sqs0], [], [state_steps0], lr=0.1, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=1e-08, amsgrad=False, maximize=False)

def inputs():
    self0 = torch.tensor(1.0)
    grads0 = torch.tensor(1.0)
    exp_avgs0 = torch.tensor(1.0)
    exp_avg_sqs0 = torch.tensor(1.0)
    state_steps0 = torch.tensor(1.0)
    return self0, grads0, exp_avgs0, exp_avg_sqs0, state_steps0

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
