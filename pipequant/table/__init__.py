"""Tables on disk and in DuckDB: reading, writing and importing."""
