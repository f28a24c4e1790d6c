"""Minibatch stochastic gradient descent. It builds no matrix of terms by terms."""
