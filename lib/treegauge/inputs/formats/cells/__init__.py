"""Cells of text become typed columns: survey them all, decide once, then convert. Arrow only, no Spark."""
