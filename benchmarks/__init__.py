"""Long measurements. Each module is one command, run from the root of the checkout."""
