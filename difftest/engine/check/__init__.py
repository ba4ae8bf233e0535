"""`check`: one operator or kernel, searched in the caller's process."""
