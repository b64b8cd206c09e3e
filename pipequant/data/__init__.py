"""Turns folders, sheets and objects in memory into rows for `datasets.Dataset`."""
