"""What a call costs."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import cache

from redraft.schemas.errors import InputError
from redraft.schemas.result import Price, Usage

# For models newer than genai-prices' table.
_NEWER = {
    "anthropic:claude-sonnet-5-6": Price(input=2, output=10),
    "anthropic:claude-opus-5-6": Price(input=4, output=20),
}


def cost(model: str, usage: Usage, own: Mapping[str, Price] = {}) -> Decimal | None:
    """Dollars, or None where the price is unknown. `own` is the user's table."""
    if model in own:
        return _at(own[model], usage)
    listed = _listed(model, usage)
    return _at(_NEWER[model], usage) if listed is None and model in _NEWER else listed


def require_known(models: Iterable[str], own: Mapping[str, Price]) -> None:
    for model in sorted(models):
        if model not in own and not _is_built_in(model):
            raise InputError(unknown_price(model))


def unknown_price(model: str) -> str:
    example = f'{{"{model}": {{"input": 0.5, "output": 2}}}}'
    return (
        f"no price is known for {model}, so no cap can hold; give dollars a million tokens: REDRAFT_PRICES='{example}'"
    )


@cache
def _is_built_in(model: str) -> bool:
    return cost(model, Usage(input_tokens=1)) is not None


def _listed(model: str, usage: Usage) -> Decimal | None:
    import genai_prices

    provider, _, name = model.partition(":")
    if provider == "local":
        return Decimal(0)
    try:
        return genai_prices.calc_price(genai_prices.Usage(**usage.model_dump()), name, provider_id=provider).total_price
    except (LookupError, ValueError):
        return None


def _at(price: Price, usage: Usage) -> Decimal:
    write = price.input * Decimal("1.25") if price.cache_write is None else price.cache_write
    read = price.input / 10 if price.cache_read is None else price.cache_read
    uncached = usage.input_tokens - usage.cache_write_tokens - usage.cache_read_tokens
    cached = usage.cache_write_tokens * write + usage.cache_read_tokens * read
    return (uncached * price.input + cached + usage.output_tokens * price.output) / 10**6
