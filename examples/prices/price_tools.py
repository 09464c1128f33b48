"""The four steps of a price report."""

import json
import statistics
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen

import price_server
import redraft


@redraft.tool
def fetch_prices(symbol: str) -> dict:
    """Get a share's daily prices."""
    try:
        with urlopen(f"{price_server.url()}/prices/{quote(symbol, safe='')}", timeout=10) as response:
            return json.load(response)
    except HTTPError as error:
        if error.code == 404:
            raise redraft.Permanent(f"there is no symbol {symbol!r}") from None
        raise  # Redraft knows a 429 or a 5xx for transient, and reads its Retry-After.


@redraft.tool
def clean_prices(days: list[dict], column: str) -> dict:
    """Take one column's prices in the order of their dates, without the days that have none."""
    ordered = sorted(days, key=lambda day: day["date"])
    return {"prices": [day[column] for day in ordered if day[column] is not None]}


@redraft.tool
def run_statistics(prices: list[float]) -> dict:
    """Sum prices up."""
    return {
        "days": len(prices),
        "mean": round(statistics.mean(prices), 2),
        "standard deviation": round(statistics.stdev(prices), 2),
        "change": f"{prices[-1] / prices[0] - 1:+.1%}",
    }


@redraft.tool
def write_report(symbol: str, figures: dict) -> str:
    """Put figures into a Markdown report."""
    rows = "".join(f"| {name} | {value} |\n" for name, value in figures.items())
    return f"# {symbol}\n\n| figure | value |\n|---|---|\n{rows}"
