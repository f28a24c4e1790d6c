"""Arrays, frames and files as batches of named columns."""
