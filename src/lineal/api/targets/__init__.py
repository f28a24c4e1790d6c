"""A fit for each target: `opening` binds them, `fitting` fits them, `packing` makes `Models`."""
