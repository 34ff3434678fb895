"""A request is priced at its own time and terms, and expires by the lifetime that it asked for."""

import pytest

from labkit.audit import audit
from tests.audit.logs import MARKER, chat, logged


def dollars_a_million(model, at=None, **record):
    return 100 * audit([logged(chat(turns=1, model=model)[0], at, 10_000, 0) | record]).input_dollars


@pytest.mark.parametrize(
    ("model", "at", "price"),
    [
        ("deepseek-flash", "2027-01-04T02:00:00Z", 0.30),
        ("deepseek-flash", "2027-01-04T12:00:00Z", 0.15),
        ("deepseek-flash", "2027-01-04T12:00:00+10:00", 0.30),
        ("deepseek-flash", "2027-01-03T02:00:00Z", 0.15),  # a Sunday
        ("deepseek-flash", None, 0.30),
        ("o3", "2025-05-01", 10),
        ("o3", "2025-07-01", 2),
        ("o3", 30, 2),  # seconds into a run
        ("us.anthropic.claude-opus-4-6-v1", None, 5),
        ("anthropic.claude-haiku-4-5-20251001-v1:0", None, 1),
        ("bedrock/global.anthropic.claude-sonnet-4-5-20250929-v1:0", None, 3),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-4-6-v1", None, 5),
        ("openai/gpt-oss-20b", None, 1),  # compute, as for any engine
    ],
)
def test_a_request_has_its_models_price_at_its_own_time(model, at, price):
    assert dollars_a_million(model, at) == pytest.approx(price)


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "claude-opus-4-1", "gpt-5", "gpt-5.6-terra"])
def test_a_batch_costs_half(model):
    assert dollars_a_million(model, custom_id="1") == pytest.approx(dollars_a_million(model) / 2)


def test_a_model_named_only_in_the_address():
    body = {"anthropic_version": "v", "max_tokens": 9, "messages": chat(turns=1)[0]["messages"][1:]}
    url = "https://example.com/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0/invoke"
    assert audit([{"request": {"url": url, "body": body}}]).requests[0].profile == "anthropic-4096"


@pytest.mark.parametrize(
    ("fields", "minutes", "reason", "passes"),
    [
        ({}, 20, None, True),
        ({}, 120, "long_pause", True),
        ({"prompt_cache_retention": "in_memory"}, 20, "short_lifetime", False),
        ({"prompt_cache_retention": "24h"}, 120, None, True),
        ({"model": "claude-sonnet-4-6", "cache_control": MARKER}, 7.5, "short_lifetime", False),
        ({"model": "claude-sonnet-4-6", "cache_control": MARKER | {"ttl": "1h"}}, 90, "long_pause", True),
    ],
)
def test_a_pause_is_named_and_is_repairable_if_a_longer_lifetime_covers_it(fields, minutes, reason, passes):
    first, second = chat(turns=2, **fields)
    report = audit([logged(first, 0), logged(second, 60 * minutes)])
    assert [found.reason for found in report.breaks] == ([reason] if reason else [])
    assert all(f"A pause of {minutes} minutes" in found.fix for found in report.breaks)
    assert report.passes() == passes


def test_speed_breaks_claudes_prefix_and_a_deferred_tool_does_not():
    tools = [{"name": "find", "input_schema": {}}]
    log = chat(model="claude-sonnet-4-6", cache_control=MARKER, tools=tools)
    log[1]["tools"] = [*tools, {"name": "rare", "input_schema": {}, "defer_loading": True}]
    log[2]["speed"], log[3]["speed"] = "standard", "fast"
    assert [row.cause for row in audit(log).requests] == ["first", "intact", "intact", "settings_changed"]


def test_anthropics_compatible_endpoint_is_known_not_to_cache():
    bodies = chat(model="claude-sonnet-4-6", cache_control=MARKER)
    report = audit([{"url": "api.anthropic.com/v1/chat/completions", "request": body} for body in bodies])
    assert [found.reason for found in report.breaks] == ["uncached_endpoint"]
