"""Many fits of one design, solved together."""
