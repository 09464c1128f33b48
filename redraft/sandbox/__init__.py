"""Running code that a model wrote."""

from redraft.sandbox.process import caveats, require

__all__ = ["caveats", "require"]
