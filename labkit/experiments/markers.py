"""How does a request ask this provider to cache? Each has its own spelling, and most need none."""

from labkit.prompt.messages import Json
from labkit.serving.rules import Rules


def marker(rules: Rules, long: bool = False) -> Json:
    """The fields that put a breakpoint on a content part. `long` asks for the longer lifetime."""
    if not (rule := rules.breakpoints):
        return {}
    if rule.field == "cache_control":
        return {rule.field: {"type": "ephemeral"} | ({"ttl": rule.long_ttl} if long else {})}
    return {rule.field: {"mode": "explicit"}}  # its lifetime is the request's


def automatic(rules: Rules, on: bool = True, long: bool = False) -> Json:
    """The request options that turn on, or off, the provider's own marker at the end of the prompt."""
    if not (rule := rules.breakpoints):
        return {}
    if rule.automatic == "on_request":
        return marker(rules, long) if on else {}
    ttl = rule.long_ttl if long else rule.ttl
    return {"prompt_cache_options": {"mode": "implicit" if on else "explicit", "ttl": ttl}}
