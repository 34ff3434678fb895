"""What did a request cost? Usage times the provider's prices, on a fixed day so that bills repeat."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from labkit.errors import LabkitError
from labkit.serving.rules import Prices, Rules
from labkit.serving.usage import Usage

PRICE_DATE = datetime(2026, 12, 30, 2, tzinfo=UTC)  # a weekday, in DeepSeek's peak hours


def cost(usage: Usage, rules: Rules) -> float:
    """US dollars. Where the cached count is unknown this is the price with no discount."""
    price = prices(rules, usage.prompt_tokens)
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


def prices(rules: Rules, prompt_tokens: int = 0) -> Prices:
    """The profile's own prices if it has any, otherwise those of genai-prices for its `price_model`."""
    if rules.prices:
        return rules.prices

    def at_length(price: Any) -> float:
        """Some models charge more for every token once the prompt passes a length."""
        passed = [tier.price for tier in getattr(price, "tiers", []) if prompt_tokens > tier.start]
        return float(passed[-1] if passed else getattr(price, "base", price))

    plain, read, output = _published(rules.price_model)
    return Prices(input=at_length(plain), read=at_length(read), output=at_length(output))


@lru_cache(maxsize=256)
def _published(model: str) -> tuple[Any, Any, Any]:
    import genai_prices  # a quarter of a second, so only when a price is wanted

    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model, genai_request_timestamp=PRICE_DATE)
    except LookupError:
        raise LabkitError(
            f"genai-prices does not know {model!r}. Give the profile its own `prices`."
        ) from None
    price = found.model_price
    plain = price.input_mtok or 0
    return plain, plain if price.cache_read_mtok is None else price.cache_read_mtok, price.output_mtok or 0
