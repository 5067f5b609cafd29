"""A run's life, and what it returns."""
