"""The `compiled` backends: torch.compile, by default with Inductor."""
