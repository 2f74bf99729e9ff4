"""Places where jobs run: this process, other processes on this machine, or a Dask cluster."""
