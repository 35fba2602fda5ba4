"""The same inference methods with the rows on Dask workers. It is imported only when used."""
