"""The same jobs run in several ways, and what the differences between the ways come to."""
