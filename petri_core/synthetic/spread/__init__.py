"""Spread plates, drawn in enough variety to teach a counter that has seen no photo."""
