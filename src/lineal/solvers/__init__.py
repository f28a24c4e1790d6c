"""From rows or their summary to coefficients."""
