"""What an agent job is made of: tools, plans and memory."""
