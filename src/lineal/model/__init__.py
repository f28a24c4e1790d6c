"""The fitted model: its predictions, its summary and its file."""
