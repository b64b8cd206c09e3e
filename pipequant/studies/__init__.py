"""What needs more than one of evaluation, analysis and searching."""
