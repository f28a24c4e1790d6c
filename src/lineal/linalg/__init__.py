"""Linear algebra on blocks of rows: their cross-products, and the solutions from those."""
