"""Fits and scores scikit-learn pipelines, sharing the work that configurations have in common."""
