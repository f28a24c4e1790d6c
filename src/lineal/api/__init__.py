"""The functions that users call, which connect data, designs, estimators and the model."""
