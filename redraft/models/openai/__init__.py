"""OpenAI's protocols, which Azure and most other servers speak too."""
