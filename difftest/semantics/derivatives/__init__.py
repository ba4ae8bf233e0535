"""Derivatives without autograd's formulas: differences of the float64 forward, and where they apply."""
