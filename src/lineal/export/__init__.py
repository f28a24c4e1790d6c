"""A model in other forms: its JSON file, SQL, Python source and a PyTorch module."""
