"""Curves, accuracy, importance and cautions, from predictions."""
