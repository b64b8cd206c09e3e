"""A run around the fits: what is left to do, and keeping what is done."""
