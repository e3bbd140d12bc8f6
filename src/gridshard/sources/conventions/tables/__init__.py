"""What the cells of a table of stations mean: its times, its stations and its numbers."""
