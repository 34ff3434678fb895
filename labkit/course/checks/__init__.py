"""The checks behind each lesson's exercises. Reading them gives the answers away."""
