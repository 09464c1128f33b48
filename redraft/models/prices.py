"""What a call cost."""

from decimal import Decimal

from redraft.schemas.result import Usage

# Dollars for a million tokens in and out, for models newer than genai-prices' table.
_NEWER = {"anthropic:claude-sonnet-5-6": (2, 10), "anthropic:claude-opus-5-6": (4, 20)}
_CACHE_WRITE_SURCHARGE = Decimal("0.25")
_CACHE_READ_DISCOUNT = Decimal("0.9")


def cost(model: str, usage: Usage) -> Decimal | None:
    """Dollars, or None where the price is unknown."""
    import genai_prices

    provider, _, name = model.partition(":")
    if provider == "local":
        return Decimal(0)
    try:
        return genai_prices.calc_price(genai_prices.Usage(**usage.model_dump()), name, provider_id=provider).total_price
    except (LookupError, ValueError):
        if model not in _NEWER:
            return None
    price_in, price_out = _NEWER[model]
    cache = usage.cache_write_tokens * _CACHE_WRITE_SURCHARGE - usage.cache_read_tokens * _CACHE_READ_DISCOUNT
    return ((usage.input_tokens + cache) * price_in + usage.output_tokens * price_out) / 10**6
