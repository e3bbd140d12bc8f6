"""A Series that is read from files: scanning their headers, merging those, and reading values."""
