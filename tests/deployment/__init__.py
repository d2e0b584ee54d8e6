"""A package, so that the stack stops when its tests end, not when all tests do."""
