"""Moved to `stored_pipeline` and `training`."""

from pipequant.evaluators.sklearn.refit.stored_pipeline import pipeline_for
from pipequant.evaluators.sklearn.refit.training import with_data

__all__ = ["pipeline_for", "with_data"]
