"""A first look at some files, for `inspect` and `init`."""
