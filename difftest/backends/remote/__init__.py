"""Backends that run in another Python interpreter."""
