"""Comparisons, slices, ensembles and suspect labels, looked up in a table and its predictions."""
