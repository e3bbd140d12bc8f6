"""From a model's arrays back to physical units, the next input, and maps."""
