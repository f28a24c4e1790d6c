"""Whether to trust a fit: each row's influence, tests of the noise, and what they add up to."""
