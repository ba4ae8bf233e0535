"""Which elements of the answer does PyTorch leave unspecified?"""
