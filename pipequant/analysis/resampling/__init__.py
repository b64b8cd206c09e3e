"""Noise floors and intervals."""
