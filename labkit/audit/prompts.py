"""What was sent, when, and under whose rules? A request of any of the three APIs becomes one form."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from labkit.audit.formats import ForeignFormat
from labkit.audit.profiles import choose_rules
from labkit.audit.reader import Place, Remarks
from labkit.audit.records import Logged, unwrap
from labkit.audit.sections import Section, Sections, read_marker
from labkit.language import _
from labkit.prompt.messages import CacheOptions, Json, Marker
from labkit.serving.prices import BATCH, PRICE_DATE, Terms, cost
from labkit.serving.rules import Rules
from labkit.serving.usage import Usage, read_usage

SYSTEM_ROLES = ("system", "developer")
DEFAULTS = (None, "auto", {"type": "auto"}, True, {"type": "text"}, "standard")  # the same as sending none
WORTH_RETRYING = (408, 409, 429)
UNCACHED_ENDPOINT = "api.anthropic.com/v1/chat/completions"
IMPLICIT = CacheOptions()
BAD_SHAPE = (TypeError, AttributeError, KeyError, ValueError, RecursionError)

ODD_SHAPE = _("A field of the request has a shape that no provider accepts.")
OTHER_ENDPOINTS = _(
    "Calls to other endpoints than a model's, such as those that count tokens, were left out."
)
NO_TIME = _("Where a request has no readable timestamp, expiry cannot be seen.")
UNREAD_USAGE = _(
    "Some `usage` is in a form or a place that the audit does not know, so those counts are estimated."
)
UNREAD_RESPONSE = _(
    "Some responses are neither JSON nor an event stream of a known API, so they were not read."
)
NOT_IN_LOG = _("Some requests refer to history that the server holds, and that is not in the log.")


@dataclass(eq=False, slots=True)
class Sent:
    number: int  # in file order
    place: Place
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
    ttl_seconds: float  # where no marker sets it
    can_cache: bool
    terms: Terms
    usage: Usage | None
    reply: list[Section] | None  # where it was logged, and the provider keeps what it generates
    accepted: bool  # whether the log shows that a provider served it
    failed: bool
    refusal: str | None  # the provider's words, if it said that the request itself was wrong
    whole: bool  # False if the server holds some of the history
    partly_read: bool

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

    def cost(self, usage: Usage) -> float:
        return cost(usage, self.rules, _price_time(self.seconds // 1800), self.terms)


@lru_cache(maxsize=256)
def _price_time(half_hours: float) -> datetime:
    """Prices change on the half hour. A time before 2001 counts from the start of a run, and is no date."""
    return datetime.fromtimestamp(1800 * half_hours, UTC) if 1e9 < 1800 * half_hours < 1e11 else PRICE_DATE


class Prompts:
    def __init__(self, sections: Sections, rules: Rules | None, remarks: Remarks) -> None:
        self.sections, self.forced_rules, self.remarks = sections, rules, remarks
        self._rules: dict[str, Rules] = {}
        self._held: dict[str, list[Section]] = {}  # by response or conversation id: what the server keeps

    def read(self, records: Iterable[tuple[Place, Any]]) -> list[Sent]:
        requests: list[Sent] = []
        for place, record in records:
            try:
                if logged := unwrap(record):
                    requests.append(self._request(len(requests), place, logged))
                else:
                    self.remarks.notes[OTHER_ENDPOINTS] = None
            except ForeignFormat as refusal:
                self.remarks.skipped.append((place, str(refusal)))
            except BAD_SHAPE:
                self.remarks.skipped.append((place, ODD_SHAPE))

        times = [sent.seconds for sent in requests if not math.isnan(sent.seconds)]
        if len(times) < len(requests):
            self.remarks.notes[NO_TIME] = None
        latest = times[0] if times else 0.0
        for sent in requests:
            latest = sent.seconds = latest if math.isnan(sent.seconds) else sent.seconds
        return requests

    def _request(self, number: int, place: Place, logged: Logged) -> Sent:
        body, response, model, doubts = logged.body, logged.response, logged.model, list[str]()
        if model not in self._rules:
            self._rules[model], notes = choose_rules(model, response.get("model"), body, self.forced_rules)
            self.remarks.notes |= dict.fromkeys(notes)
        rules, counts = self._rules[model], response.get("usage") or logged.record.get("usage")
        usage = read_usage(counts)
        if usage and usage.recomputed_tokens < 0:  # its prompt count must leave out what was cached
            usage = None
        failed = not usage and bool(logged.error or (logged.status or 0) >= 400)
        if not (usage or failed):
            if counts or logged.mentions_counts():
                doubts.append(UNREAD_USAGE)
            elif logged.unreadable:
                doubts.append(UNREAD_RESPONSE)

        field = "messages" if "messages" in body else "input"
        items = body[field] if isinstance(body[field], list) else [{"role": "user", "content": body[field]}]
        history = self.sections.of(items)
        system, indexes = _split_system(history, rules)
        head = self._head(body, rules, [(f"{field}[{index}]", history[index]) for index in system])
        history = [history[index] for index in indexes]
        reply, whole = self._reply(response, doubts), True
        if field == "input":
            held, whole = self._held_history(body, doubts)
            history, indexes = held + history, [-1] * len(held) + list(indexes)
            if not failed:
                self._hold(logged, history, reply, usage)
        ignored = (
            rules.reasoning_needs_tools and not body.get("tools") and any(s.holds("reasoning") for s in reply)
        )

        self.remarks.notes |= dict.fromkeys(doubts)
        return Sent(
            number,
            place,
            logged.seconds,
            rules,
            model,
            str([body.get("prompt_cache_key"), body.get("cache_salt")]),
            head,
            history,
            field,
            indexes,
            read_marker(body.get("cache_control")),
            _options(body.get("prompt_cache_options")),
            rules.retention_seconds.get(str(body.get("prompt_cache_retention")), rules.ttl_seconds),
            UNCACHED_ENDPOINT not in logged.url,
            _terms(logged, counts if usage and counts else {}),
            usage,
            None if ignored or doubts or rules.breakpoints else reply,
            bool(usage or reply or logged.status == 200) and not (failed or logged.record.get("scripted")),
            failed,
            _refusal(logged) if failed else None,
            whole,
            bool(doubts),
        )

    def _head(
        self, body: Json, rules: Rules, opening: list[tuple[str, Section]]
    ) -> list[tuple[str, str, Section]]:
        parts: dict[str, list[tuple[str, Section]]] = {"tools": [], "system": [], "settings": []}

        def add(part: str, where: str, content: Any) -> None:
            if content:
                parts[part].append((where, *self.sections.of([{"role": part, "content": content}])))  # type: ignore[arg-type]

        tools = body.get("tools") or body.get("functions") or ()
        add("tools", "tools", [tool for tool in tools if not tool.get("defer_loading")])
        system = body.get("system")
        for block in system if isinstance(system, list) else [system]:  # apart, as a server may ignore one
            add("system", "system", block)
        add("system", "instructions", body.get("instructions"))
        parts["system"] += opening
        add("settings", "settings", _settings(body, rules))
        return [(part, where, section) for part in rules.order for where, section in parts[part]]

    def _reply(self, response: Json, doubts: list[str]) -> list[Section]:
        match response:
            case {"choices": [{"message": dict(message)}]}:
                items = [{"role": "assistant"} | message]
            case {"role": "assistant", "content": [_, *_] as content}:
                items = [{"role": "assistant", "content": content}]
            case {"output": list(items)}:
                pass
            case _:
                return []
        try:
            return self.sections.of(items)
        except (ForeignFormat, *BAD_SHAPE):
            doubts.append(UNREAD_RESPONSE)
            return []

    def _held_history(self, body: Json, doubts: list[str]) -> tuple[list[Section], bool]:
        """What a Responses request leaves to the server, and whether that is nothing."""
        name = body.get("previous_response_id") or body.get("conversation")
        items = body["input"] if isinstance(body["input"], list) else ()
        refers = body.get("prompt") or any(item.get("type") == "item_reference" for item in items)
        unknown = body.get("previous_response_id") and str(name) not in self._held
        if refers or unknown:
            doubts.append(NOT_IN_LOG)
        if unknown:
            return self.sections.of([{"role": "assistant", "content": str(name)}]), False
        return self._held.get(str(name), []), not (name or refers)

    def _hold(
        self, logged: Logged, history: list[Section], reply: list[Section], usage: Usage | None
    ) -> None:
        names = [str(name) for name in (logged.response.get("id"), logged.body.get("conversation")) if name]
        if names and not reply:
            unlogged = names[0].ljust(4 * min(usage.completion_tokens if usage else 0, 10**5))
            reply = self.sections.of([{"role": "assistant", "content": unlogged}])
        self._held |= dict.fromkeys(names, history + reply)


def _split_system(messages: list[Section], rules: Rules) -> tuple[Sequence[int], Sequence[int]]:
    """The indexes of the messages that make the system prompt, and of the rest."""
    system = [index for index, message in enumerate(messages) if message.role in SYSTEM_ROLES]
    opening = sum(place == index for place, index in enumerate(system))
    if rules.merges_system and opening < len(system):
        return system, sorted(set(range(len(messages))).difference(system))
    return range(opening), range(opening, len(messages))


def _settings(body: Json, rules: Rules) -> str:
    """The options that this provider writes into the prompt, under their Chat Completions names."""
    text, output = body.get("text") or {}, body.get("output_config") or {}
    given = {
        "reasoning_effort": (body.get("reasoning") or output).get("effort"),
        "verbosity": text.get("verbosity"),
        "response_format": text.get("format") or output.get("format"),
    } | body
    names = (*rules.settings, "response_format") if rules.settings else ()
    chosen = {name: given[name] for name in names if given.get(name) not in DEFAULTS}
    return json.dumps(chosen, ensure_ascii=False, sort_keys=True) if chosen else ""


def _options(given: Json | None) -> CacheOptions:
    if not given:
        return IMPLICIT
    ttl = str(given["ttl"]) if given.get("ttl") else None
    return CacheOptions(mode="explicit" if given.get("mode") == "explicit" else "implicit", ttl=ttl)


def _terms(logged: Logged, counts: Json) -> Terms:
    tier = (
        counts.get("service_tier") or logged.response.get("service_tier") or logged.body.get("service_tier")
    )
    if tier == "batch" or "custom_id" in logged.record:
        return (BATCH,)
    chosen = ("service_tier", tier), ("speed", logged.body.get("speed"))
    return tuple([(name, str(value)) for name, value in chosen if value])


def _refusal(logged: Logged) -> str | None:
    """A 4xx that a retry would not cure. Not every log keeps the status."""
    error = logged.error if isinstance(logged.error, dict) else {"message": logged.error}
    status = (
        logged.status if logged.status not in (None, 200) else error.get("status_code", error.get("code"))
    )
    if isinstance(status, int):
        refused = 400 <= status < 500 and status not in WORTH_RETRYING
    else:
        refused = "invalid_request" in str(logged.error) or "BadRequest" in str(logged.error)
    return str(error.get("message") or logged.response.get("message") or status)[:300] if refused else None
