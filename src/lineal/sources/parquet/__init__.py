"""Parquet files, read in bounded memory however their rows are grouped."""
