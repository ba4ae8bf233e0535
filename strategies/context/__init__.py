"""Draws what surrounds a program: a module, autocast, settings, a random mask and Python between the calls."""
