"""Where rows come from: matrices, shards, batches and Dask arrays, with their labels."""
