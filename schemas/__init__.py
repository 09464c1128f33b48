"""Contracts and tables. Nothing here imports the rest of Redraft."""
