"""Experiments that are of use outside any one lesson, as plain functions that return data."""
