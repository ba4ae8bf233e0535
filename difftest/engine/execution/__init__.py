"""Builds a batch of cases on one backend, runs it, and has the oracles judge it."""
