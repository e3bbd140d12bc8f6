"""What the arrays of a file mean: by the CF conventions, or as the config describes a bare array."""
