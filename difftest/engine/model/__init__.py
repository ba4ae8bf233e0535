"""`compare`: traces a user's model, and finds where it goes wrong."""
