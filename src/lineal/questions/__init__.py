"""What a model says about some rows: means, effects, explanations and scores."""
