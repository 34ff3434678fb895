"""Figures and widgets. They show results and compute none."""
