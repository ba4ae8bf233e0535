"""Quantised models, judged by what quantisation can explain."""
