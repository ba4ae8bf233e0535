"""Repairs for backward operators, whose saved inputs come from running the forward."""
