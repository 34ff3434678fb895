"""What did a request cost? Usage times the provider's prices, on a fixed day unless told when."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from labkit.errors import LabkitError
from labkit.serving.rules import Prices, Rules
from labkit.serving.usage import Usage

PRICE_DATE = datetime(2026, 12, 30, 2, tzinfo=UTC)  # a weekday, in DeepSeek's peak hours
SATURDAY, OFF_PEAK_HOUR = 5, 12

# How a request was bought, in the words of genai-prices.
Terms = tuple[tuple[str, str], ...]
BATCH = ("processing", "batch")


def cost(usage: Usage, rules: Rules, at: datetime = PRICE_DATE, terms: Terms = ()) -> float:
    """US dollars. Where the cached count is unknown this is the price with no discount."""
    price = prices(rules, usage.prompt_tokens, at, terms)
    usual = long = 1.0
    if rules.breakpoints:
        usual, long = rules.breakpoints.write_premium, rules.breakpoints.long_write_premium
    written = (
        (usage.cache_write_tokens or 0) - usage.long_write_tokens
    ) * usual + usage.long_write_tokens * long
    return (
        (usage.recomputed_tokens + written) * price.input
        + (usage.cached_tokens or 0) * price.read
        + usage.completion_tokens * price.output
    ) / 1e6


def prices(rules: Rules, prompt_tokens: int = 0, at: datetime = PRICE_DATE, terms: Terms = ()) -> Prices:
    """The profile's own prices if it has any, otherwise those of genai-prices for its `price_model`."""
    if rules.prices:
        return rules.prices
    if rules.weekends_off_peak and at.astimezone(UTC).weekday() >= SATURDAY:
        at = at.astimezone(UTC).replace(hour=OFF_PEAK_HOUR)  # genai-prices goes by the hour alone
    return next(price for start, price in _published(rules.price_model, at, terms) if prompt_tokens > start)


@lru_cache(maxsize=1024)
def _published(model: str, at: datetime, terms: Terms) -> list[tuple[int, Prices]]:
    """Some models charge more for every token once the prompt passes a length. The longest comes first."""
    listed = _listing(model).get_prices(at, dict(terms))
    # The list gives older models no batch rate. Batches cost half at every provider that has them.
    share = 0.5 if BATCH in terms and listed.input_mtok == _listing(model).get_prices(at).input_mtok else 1
    plain = listed.input_mtok or 0
    read, output = (
        plain if listed.cache_read_mtok is None else listed.cache_read_mtok,
        listed.output_mtok or 0,
    )

    def past(start: int, price: Any) -> float:
        passed = [tier.price for tier in getattr(price, "tiers", []) if tier.start <= start]
        return share * float(passed[-1] if passed else getattr(price, "base", price))

    starts = {tier.start for price in (plain, read, output) for tier in getattr(price, "tiers", [])}
    return [
        (start, Prices(input=past(start, plain), read=past(start, read), output=past(start, output)))
        for start in sorted({-1, *starts}, reverse=True)
    ]


@lru_cache(maxsize=256)
def _listing(model: str) -> Any:
    import genai_prices  # a quarter of a second, so only when a price is wanted

    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, genai_request_timestamp=PRICE_DATE).model
    except LookupError:
        raise LabkitError(
            f"genai-prices does not know {model!r}. Give the profile its own `prices`."
        ) from None
