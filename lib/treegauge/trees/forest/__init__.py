"""A forest: its bags, its pilot and its out-of-bag predictions."""
