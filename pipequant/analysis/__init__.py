"""Thin wrappers that run the macros in `sql/` and return polars frames."""
