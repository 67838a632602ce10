"""Any backend, run on the workers of a Dask cluster. Dask schedules and retries; we do neither."""
