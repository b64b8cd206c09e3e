"""Each configuration's validation and test predictions, as Parquet in a folder beside the table."""
