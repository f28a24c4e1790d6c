"""`Models`: a fit for each group, each target, or both."""
