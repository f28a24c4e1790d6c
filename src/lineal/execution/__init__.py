"""Runs a function over parts of the data, and returns the results in a fixed order."""
