"""The `phaseflow` command: one thin file for each subcommand."""
