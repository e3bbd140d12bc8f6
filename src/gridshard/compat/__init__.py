"""The interfaces of the scripts that gridshard replaces. docs/coming-from.md lists every difference."""
