"""The searcher and model behind `estimate`."""
