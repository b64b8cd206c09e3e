"""Finds the examples that are copies of each other, exact or near, and tells them from chance agreement."""
