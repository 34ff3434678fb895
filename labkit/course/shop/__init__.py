"""A made-up shop for an agent to work on, its tasks, and the rules that stand in for a model."""
