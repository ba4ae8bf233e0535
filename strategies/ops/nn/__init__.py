"""Rules for the operators of `torch.nn.functional`."""
