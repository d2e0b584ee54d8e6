"""From a choice of models to stored candidates: what to train, on what, and fitting each kind."""
