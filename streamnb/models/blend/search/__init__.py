"""Choosing the columns, and the subsets of columns, that the parts read."""
