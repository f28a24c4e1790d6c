"""Huber and Laplace regression."""
