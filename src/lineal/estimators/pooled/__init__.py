"""Ridge with a strength for each term, learned from the data."""
