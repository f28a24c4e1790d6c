"""Delimited text: its bytes, its header and its rows."""
