"""Least squares with absorbed effects, as in y ~ x | worker + firm."""
