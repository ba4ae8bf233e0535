"""The backends that start from `torch.export` and need nothing but torch: `export` and `aoti`."""
