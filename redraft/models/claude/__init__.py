"""Claude, and Anthropic's protocols, which Bedrock and Vertex AI speak too."""
