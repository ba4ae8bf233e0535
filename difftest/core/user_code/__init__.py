"""Loading a user's files, calling their modules, and quoting from both in reproducers."""
