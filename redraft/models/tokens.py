"""How many tokens a text has, where no tokenizer is at hand."""

import regex


def fewest_tokens(*texts: str) -> int:
    """Tokenizers split at the edges of words and within numbers, but most join a sign to the word after it."""
    return int(0.7 * sum(len(regex.findall(r"\d{1,3}|[^\w\s]?[^\W\d]+|[^\w\s]+", text)) for text in texts))
