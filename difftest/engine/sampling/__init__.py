"""Decides which case comes next."""
