"""Ridge, lasso and elastic net, and their paths, from one summary for each fold."""
