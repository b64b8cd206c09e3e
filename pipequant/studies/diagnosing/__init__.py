"""Bias and variance, curves, mistakes and advice."""
