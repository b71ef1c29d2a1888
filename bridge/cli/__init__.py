"""The `callspan` command, with a file for each subcommand."""
