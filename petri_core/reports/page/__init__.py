"""The HTML report of a retrain: its facts, its figures and its page."""
