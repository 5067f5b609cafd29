"""Trees and forests as data, and the models of other libraries."""
