"""What operators mean: which calls are valid, what the answer is, how it may round, and what is left open."""
