"""torch's flags for CUDA can be set, and so tested, with no GPU."""

import contextlib

import pytest
import torch

from difftest.core.runtime import precision

CUDA = torch.device("cuda")
FLAGS = [
    "torch.get_float32_matmul_precision()",
    *(f"torch.backends.{part}.fp32_precision" for part in ("cuda.matmul", "mkldnn.matmul", "cudnn.conv", "cudnn.rnn")),
    "torch.backends.cudnn.allow_tf32",
    *(f"torch.backends.cuda.matmul.{name}" for name in precision.SHORTCUTS),
]


def flags():
    """None for a flag that raises, because it disagrees with the other set."""
    found = dict.fromkeys(FLAGS)
    for flag in FLAGS:
        with contextlib.suppress(RuntimeError):
            found[flag] = eval(flag)
    return found


@pytest.mark.parametrize(
    "setting",
    [
        "pass",
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.cudnn.conv.fp32_precision = 'ieee'",
        "torch.backends.fp32_precision = 'tf32'",
        "torch.set_float32_matmul_precision('medium')",
        "torch.backends.cuda.matmul.allow_tf32 = True",
        "torch.backends.cudnn.allow_tf32 = False",
        "torch.backends.cuda.matmul.allow_fp16_accumulation = True",
    ],
)
def test_shortcuts_are_off_while_pinned_and_as_the_user_set_them_afterwards(setting):
    at_first = flags()
    with precision.pinned(CUDA), torch.backends.flags(fp32_precision="none"):  # these undo the setting
        torch.backends.cudnn.allow_tf32 = True
        torch.backends.cuda.matmul.fp32_precision = "none"
        exec(setting)
        users = flags()
        with precision.pinned(CUDA):
            assert set(flags().values()) == {"highest", "ieee", False}
        assert flags() == users
    assert flags() == at_first
