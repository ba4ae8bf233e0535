"""What operators mean: validity, the reference, ties and randomness."""
