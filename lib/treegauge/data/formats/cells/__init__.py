"""Cells of text become typed columns: profile them all, decide once, then convert. Arrow only, no Spark."""
