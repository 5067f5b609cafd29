"""A path or table becomes checked cases, and then blocks of rows in the work folder."""
