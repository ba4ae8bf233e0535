"""What runs in another interpreter. `backends.interpreter` starts it there from these very files."""
