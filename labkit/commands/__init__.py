"""One module for each `labkit` command. Each imports its machinery late, so that `--help` is instant."""
