"""Finds cells and rows that are not data, from a summary of each chunk that merges in order."""
