"""The code that runs in another interpreter. `remote.interpreter` starts it there from these very files."""
