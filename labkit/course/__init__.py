"""Opening the lab, and checking a learner's work."""
