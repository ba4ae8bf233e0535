"""Turns failures into findings, one for each cause."""
