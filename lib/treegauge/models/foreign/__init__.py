"""Models that other libraries made. Each answers through its own library."""
