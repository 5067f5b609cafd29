"""One tree: its costs, folds, pruning and tables."""
