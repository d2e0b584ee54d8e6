"""Keeping a lab healthy with nobody watching: backups, pruning and the doctor."""
