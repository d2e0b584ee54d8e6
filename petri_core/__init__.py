"""Every step of a night, as plain functions. Nothing here imports Prefect."""
