"""The rows of a job that grows or judges a model: read once, keyed, and kept in the work folder in key order."""
