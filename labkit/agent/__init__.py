"""A small coding agent: its loop, its tools, and the policies that decide what stays in its context."""
