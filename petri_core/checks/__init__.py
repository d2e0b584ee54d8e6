"""Checks on photos before training: the same dish photographed again, and poor photos."""
