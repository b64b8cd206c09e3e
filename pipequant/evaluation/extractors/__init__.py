"""Per-image feature extractors. Their public names are in `pipequant.features`."""
