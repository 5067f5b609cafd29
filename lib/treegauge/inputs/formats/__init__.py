"""Each input format's way into a Spark DataFrame."""
