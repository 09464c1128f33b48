"""Checks: the code that judges answers. Each `*_check.py` here is a built-in one."""
