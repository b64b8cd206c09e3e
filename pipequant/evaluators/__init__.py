"""What turns configurations into scores: scikit-learn pipelines, and pipelines of plain functions."""
