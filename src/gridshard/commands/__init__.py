"""The subcommands of `gridshard`."""
