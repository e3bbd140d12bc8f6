"""Geometry: where cells lie, how large they are and which way they run. Nothing here reads a file."""
