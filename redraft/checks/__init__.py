"""Checks: the code that judges answers."""
