"""How algorithms are defined: in files, as Python objects, and as a table stores them."""
