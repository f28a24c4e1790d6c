"""A least-squares fit for each window of a series."""
