"""Macro F1, the gate, and the registry of models and champions."""
