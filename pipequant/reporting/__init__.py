"""Figures, the HTML report and the demo."""
