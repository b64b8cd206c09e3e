"""Judges replayed searchers against the grid."""
