"""A folder as a job sees it: stored once, by content, and never written."""
