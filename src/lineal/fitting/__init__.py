"""The only package that connects sources, designs, solvers and the model."""
