"""Growing and pruning across tasks."""
