"""What the code checks, `pytest` and `command`, have in common."""
