"""Counting colonies: the paper's segments and their cardinality, and the density network."""
