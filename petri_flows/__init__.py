"""Prefect flows, their deployments, and the local server and workers that run them."""
