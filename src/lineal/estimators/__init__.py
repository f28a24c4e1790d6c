"""The ways from a dataset to an estimate. `choice` lists them."""
