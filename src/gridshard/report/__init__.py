"""Finished datasets, for people: as text, as figures, and as one page."""
