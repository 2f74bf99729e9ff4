"""Work done in other processes: one child, a pool of them, or a Dask cluster."""
