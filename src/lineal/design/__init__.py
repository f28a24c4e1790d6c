"""From a formula and named columns to blocks of numbers."""
