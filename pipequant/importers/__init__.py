"""Reads the logs of other tools, and tables of factors, into our layout."""
