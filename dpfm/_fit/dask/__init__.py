"""Fitting and transforming on a Dask cluster. Nothing here is imported unless one is used."""

from dpfm._utils.extras import require

require("distributed", "dask", "Running on a cluster")
