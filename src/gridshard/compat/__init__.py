"""The interfaces of the scripts that gridshard replaces. docs/guides/coming-from.md has the differences."""
