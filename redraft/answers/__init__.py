"""Reading replies: from what a model wrote to an answer."""
