"""Whether reflection pays, worked out from stored jobs."""
