"""Evaluates pipelines of plain functions, and flat spaces of one function's arguments."""
