"""Records the calls that a user's model makes."""
