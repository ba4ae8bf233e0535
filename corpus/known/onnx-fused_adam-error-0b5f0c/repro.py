# On onnx, RuntimeError: false INTERNAL ASSERT FAILED at
# "/__w/pytorch/pytorch/build/aten/src/ATen/RegisterFunctionalization_0.cpp":22065, please report a bug to ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(self0, grads0, exp_avgs0, exp_avg_sqs0, state_steps0):
    t0 = torch.ops.aten._fused_adam_.default([self0], [grads0], [exp_avgs0], [exp_avg_sqs0], [], [state_steps0], lr=0.1, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=1e-08, amsgrad=False, maximize=False)
    return (t0, self0, exp_avgs0, exp_avg_sqs0)

def inputs():
    self0 = torch.tensor(1.0)
    grads0 = torch.tensor(1.0)
    exp_avgs0 = torch.tensor(1.0)
    exp_avg_sqs0 = torch.tensor(1.0)
    state_steps0 = torch.tensor(1.0)
    return self0, grads0, exp_avgs0, exp_avg_sqs0, state_steps0

class Model(torch.nn.Module):
    def forward(self, self0, grads0, exp_avgs0, exp_avg_sqs0, state_steps0):
        return fn(self0, grads0, exp_avgs0, exp_avg_sqs0, state_steps0)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
tested(*inputs())
