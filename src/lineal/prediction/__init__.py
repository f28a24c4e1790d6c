"""From a fitted model and new rows to predictions and their intervals."""
