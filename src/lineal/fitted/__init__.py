"""A fitted model as data: its statistics and tests, which need no rows."""
