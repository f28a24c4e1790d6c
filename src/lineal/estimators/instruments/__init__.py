"""Two-stage least squares, for y ~ x | d ~ z."""
