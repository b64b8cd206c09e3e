"""Searchers, and the runner that replays them on a table."""
