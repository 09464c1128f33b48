"""Users' own checks and tools: loading their code, knowing when it has changed, and running it."""
