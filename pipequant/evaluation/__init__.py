"""Fills tables: data, pipelines, the planner and the executors."""
