"""Reproducers and issue drafts: what a user attaches to a bug report."""
