"""From what users write to what the database holds, and back."""
