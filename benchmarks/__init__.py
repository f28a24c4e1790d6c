"""Times lineal beside its peers: python -m benchmarks [WORD ...]."""
