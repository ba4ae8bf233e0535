"""One file of rules for each family of operators."""
