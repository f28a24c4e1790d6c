"""Plots of a model, and the HTML page that gathers them."""
