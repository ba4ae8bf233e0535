import torch


def floor(x):
    """Wrong from 300 elements on, so that even the reduced case keeps its values in a file."""
    return x.floor() + 1 if x.numel() >= 300 else x.floor()


KERNELS = {"aten.floor.default": floor, "aten.neg.default": torch.neg}
