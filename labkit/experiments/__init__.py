"""Everything a lesson measures, as plain functions that return data."""
