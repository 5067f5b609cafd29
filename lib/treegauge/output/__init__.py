"""The result tables, and how a run is stored."""
