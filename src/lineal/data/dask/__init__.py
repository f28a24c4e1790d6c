"""Files and collections that Dask workers read."""
