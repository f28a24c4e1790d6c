"""A model in other forms: its JSON file, and a PyTorch module."""
