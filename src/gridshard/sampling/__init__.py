"""Turning series into samples: splits, plans, cutting, and one module per dataset kind."""
