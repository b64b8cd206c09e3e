"""The sections of a report. Each picks frames that the API returns, and says how to draw and read them."""
