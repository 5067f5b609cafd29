"""The `tree` job: grow, prune, validate and describe one CART tree."""

from treegauge.analyses.tree.steps import run_tree

__all__ = ["run_tree"]
