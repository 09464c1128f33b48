"""How many tokens a text has, where no tokenizer is at hand."""

import regex

# Tokenizers split at the edges of words and within numbers, but most join a sign to the word after it.
_PIECE = regex.compile(r"\d{1,3}|[^\w\s]?[^\W\d]+|[^\w\s]+")


def fewest_tokens(*texts: str) -> int:
    # By default it lets other threads run at every match, which then takes several times as long.
    return int(0.7 * sum(len(_PIECE.findall(text, concurrent=False)) for text in texts))
