"""Pydantic models as checks, and as the types of answers and of tools' arguments."""
