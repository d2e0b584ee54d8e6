"""Drawn plates with known outlines and colonies, for the demo, tests and benchmarks."""
