"""The agent at a terminal: what is shown, the check, and runs that can be resumed and undone."""
