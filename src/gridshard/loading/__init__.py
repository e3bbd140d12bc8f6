"""Reading finished datasets. A training framework is imported only by the module of its name."""
