# On compiled-triton, RuntimeError: false INTERNAL ASSERT FAILED at
# "/__w/pytorch/pytorch/build/aten/src/ATen/RegisterFunctionalization_3.cpp":24699, please report a bug to ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(self0, grads0, exp_avgs0, exp_avg_sqs0, state_steps0):
    return torch.ops.aten._fused_adamw_.default([self0], [grads0], [exp_avgs0], [exp_avg_sqs0], [], [state_steps0], lr=0.1, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=1e-08, amsgrad=False, maximize=False)

def inputs():
    self0 = torch.tensor(1.0, device='cuda')
    grads0 = torch.tensor(1.0, device='cuda')
    exp_avgs0 = torch.tensor(1.0, device='cuda')
    exp_avg_sqs0 = torch.tensor(1.0, device='cuda')
    state_steps0 = torch.tensor(1.0, device='cuda')
    return self0, grads0, exp_avgs0, exp_avg_sqs0, state_steps0

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
torch.zeros(1, device='cuda').cpu()  # waits for the device's work
