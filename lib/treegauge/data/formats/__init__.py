"""A reader for each input format. `sources.py`, one folder up, chooses among them."""
