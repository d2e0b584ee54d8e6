"""The one predicting path, review reasons, and batch scoring."""
