"""Fits and scores batches of configurations, sharing work. No I/O and no processes."""
