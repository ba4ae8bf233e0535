"""One module for each format that `--corpus` reads, and what they share."""
