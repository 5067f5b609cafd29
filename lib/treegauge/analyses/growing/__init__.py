"""Trees grown by Spark tasks, for forests and CART."""
