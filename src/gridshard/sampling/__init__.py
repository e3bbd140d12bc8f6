"""From series to samples: splits, plans, cutting, and one module a dataset kind."""
