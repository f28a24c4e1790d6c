"""Scores a job on rows that its fits have not seen."""
