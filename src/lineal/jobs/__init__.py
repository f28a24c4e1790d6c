"""A fit as it was asked for: its options, and its data opened and bound to a design."""
