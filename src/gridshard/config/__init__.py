"""The config: pydantic models that are the one source of defaults, schema and reference."""
