"""What was sent, when, and under whose rules? A record of any of the three APIs becomes one Request."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from labkit.audit.profiles import choose_rules
from labkit.audit.reader import Skipped
from labkit.audit.sections import Section, Sections, read_marker
from labkit.prompt.messages import CacheOptions, Json, Marker
from labkit.serving.rules import Rules
from labkit.serving.usage import Usage, read_usage

SYSTEM_ROLES = ("system", "developer")
DEFAULTS = (None, "auto", {"type": "auto"}, True, {"type": "text"})  # sending one is the same as not


@dataclass(eq=False, slots=True)
class Request:
    number: int  # in file order
    line: int
    seconds: float
    rules: Rules
    model: str
    cache_key: str  # requests with different keys or salts never share an entry
    head: list[tuple[str, str, Section]]  # what comes before the history: part, where, section
    history: list[Section]
    field: str  # "messages" or "input"
    indexes: Sequence[int]  # of the history, in that field; negative for what the server holds
    top_marker: Marker | None
    options: CacheOptions
    usage: Usage | None
    failed: bool

    @property
    def sections(self) -> list[Section]:
        return [section for _, _, section in self.head] + self.history

    def part(self, name: str) -> list[Section]:
        return [section for part, _, section in self.head if part == name]

    def locate(self, index: int) -> tuple[str, str]:
        """The part that `sections[index]` belongs to, and its place in the body."""
        if index < len(self.head):
            return self.head[index][:2]
        if index - len(self.head) >= len(self.history):
            return "history", self.field
        place = self.indexes[index - len(self.head)]
        return "history", f"{self.field}[{place}]" if place >= 0 else "previous_response_id"


class Entries:
    def __init__(self, sections: Sections, rules: Rules | None, skipped: Skipped) -> None:
        self.sections, self.forced_rules, self.skipped = sections, rules, skipped
        self.notes: dict[str, None] = {}
        self._rules: dict[str, Rules] = {}
        self._held: dict[str, list[Section]] = {}  # by response id: the history that the server keeps

    def read(self, records: Iterable[tuple[int, Any]]) -> list[Request]:
        requests: list[Request] = []
        for line, record in records:
            try:
                requests.append(self._request(len(requests), line, record))
            except ValueError as error:
                self.skipped.add(line, str(error))
            except (TypeError, AttributeError, RecursionError):
                self.skipped.add(line, "a field of the request has a shape that no provider accepts")

        times = [request.seconds for request in requests if not math.isnan(request.seconds)]
        if len(times) < len(requests):
            self.notes["Where a request has no readable timestamp, expiry cannot be seen."] = None
        latest = times[0] if times else 0.0
        for request in requests:
            latest = request.seconds = latest if math.isnan(request.seconds) else request.seconds
        return requests

    def _request(self, number: int, line: int, record: Json) -> Request:
        body, response = _unwrap(record, "request", "body", "params"), _unwrap(record, "response", "body")
        field = "messages" if "messages" in body else "input"
        items = body.get(field)
        if field == "input" and isinstance(items, str):
            items = [{"role": "user", "content": items}]
        model = str(body.get("model") or response.get("model") or "")
        if not (isinstance(items, list) and items) or "embed" in model or (body is record and not model):
            raise ValueError("not a request body")

        if model not in self._rules:
            self._rules[model], note = choose_rules(model, response.get("model"), body, self.forced_rules)
            self.notes |= dict.fromkeys(note)
        rules, counts = self._rules[model], response.get("usage") or record.get("usage")
        if (usage := read_usage(counts)) is None and counts:
            self.notes["Some `usage` gives no whole number of prompt tokens, so those are estimated."] = None

        history = self.sections.of(items)
        system, indexes = _split_system(history, rules)
        head = self._head(body, rules, [(f"{field}[{index}]", history[index]) for index in system])
        history = [history[index] for index in indexes]
        if earlier_id := body.get("previous_response_id"):
            held = self._held_history(str(earlier_id))
            history, indexes = held + history, [-1] * len(held) + list(indexes)
        if field == "input" and "id" in response:
            unlogged = str(response["id"]).ljust(4 * min(usage.completion_tokens if usage else 0, 10**5))
            output = response.get("output") or [{"role": "assistant", "content": unlogged}]
            self._held[str(response["id"])] = history + self.sections.of(output)

        options = body.get("prompt_cache_options") or {}
        return Request(
            number,
            line,
            _seconds(record.get("timestamp", response.get("created", response.get("created_at")))),
            rules,
            model,
            str([body.get("prompt_cache_key"), body.get("cache_salt")]),
            head,
            history,
            field,
            indexes,
            read_marker(body.get("cache_control")),
            CacheOptions(mode=_mode(options), ttl=options.get("ttl") and str(options["ttl"])),
            usage,
            failed=not usage and _is_error(record, response),
        )

    def _head(
        self, body: Json, rules: Rules, opening: list[tuple[str, Section]]
    ) -> list[tuple[str, str, Section]]:
        def found(role: str, **contents: Any) -> list[tuple[str, Section]]:
            return [
                (where, *self.sections.of([{"role": role, "content": content}]))  # type: ignore[misc]
                for where, content in contents.items()
                if content
            ]

        parts = {
            "tools": found("tools", tools=body.get("tools") or body.get("functions")),
            "system": found("system", system=body.get("system"), instructions=body.get("instructions"))
            + opening,
            "settings": found("settings", settings=_settings(body, rules)),
        }
        return [(part, where, section) for part in rules.order for where, section in parts[part]]

    def _held_history(self, response_id: str) -> list[Section]:
        if response_id in self._held:
            return self._held[response_id]
        self.notes["A previous_response_id names a response that is not in the log."] = None
        return self.sections.of([{"role": "assistant", "content": response_id}])


def _unwrap(record: Json, *wrappers: str) -> Json:
    """The body inside `request` or `response`, a batch file's `body`, or both. Proxies log it as a string."""
    if wrappers[0] == "response" and "response" not in record:
        return {}
    for name in wrappers:
        inner = record.get(name)
        if isinstance(inner, str) and re.match(r"\s*\{", inner):
            with suppress(ValueError):
                inner = json.loads(inner)
        if isinstance(inner, dict):
            record = inner
    return record


def _split_system(messages: list[Section], rules: Rules) -> tuple[Sequence[int], Sequence[int]]:
    """The indexes of the messages that make the system prompt, and of the rest."""
    system = [index for index, message in enumerate(messages) if message.role in SYSTEM_ROLES]
    opening = sum(place == index for place, index in enumerate(system))
    if rules.merges_system and opening < len(system):
        return system, sorted(set(range(len(messages))).difference(system))
    return range(opening), range(opening, len(messages))


def _settings(body: Json, rules: Rules) -> str:
    """The options that this provider writes into the prompt, under their Chat Completions names."""
    text, effort = body.get("text") or {}, body.get("reasoning") or body.get("output_config") or {}
    given = {
        "reasoning_effort": effort.get("effort"),
        "verbosity": text.get("verbosity"),
        "response_format": text.get("format"),
    } | body
    names = (*rules.settings, "response_format") if rules.settings else ()
    chosen = {name: given[name] for name in names if given.get(name) not in DEFAULTS}
    return json.dumps(chosen, ensure_ascii=False, sort_keys=True) if chosen else ""


def _mode(options: Json) -> Any:
    return "explicit" if options.get("mode") == "explicit" else "implicit"


def _is_error(record: Json, response: Json) -> bool:
    levels = [level for level in (record, record.get("response"), response) if isinstance(level, dict)]
    statuses = [level.get("status_code", level.get("status")) for level in levels]
    return any(level.get("error") for level in levels) or any(
        isinstance(status, int) and status >= 400 for status in statuses
    )


def _seconds(timestamp: Any) -> float:
    """From ISO 8601, taken as UTC if it names no zone, or from a Unix time. Not a number if unreadable."""
    with suppress(TypeError, ValueError, OverflowError):
        seconds = float(timestamp)
        while 1e11 < seconds < math.inf:  # the year 5138, so these are milliseconds or finer
            seconds /= 1000
        return seconds if math.isfinite(seconds) else math.nan
    with suppress(TypeError, ValueError, OverflowError):
        moment = datetime.fromisoformat(timestamp)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return math.nan
