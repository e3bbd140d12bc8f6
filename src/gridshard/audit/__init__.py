"""Finding damage in the values of files that are themselves sound."""
