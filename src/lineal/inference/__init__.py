"""What a fit says about the data: errors, likelihood and tests."""
