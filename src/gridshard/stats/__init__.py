"""Statistics from one pass, normalization, and its inverse."""
