"""What should each request have read? Its stand-ins go through the same cache as the simulator's tokens."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from labkit.audit.causes import Evidence, Verdict, judge
from labkit.audit.conversations import Conversations, Turn
from labkit.audit.entries import Request
from labkit.audit.ruler import Ruler
from labkit.audit.sections import OPEN_REPLY, STAND_IN_TOKENS, Section, Sections
from labkit.prefix.matcher import common_prefix
from labkit.prompt.template import Block
from labkit.serving.breakpoints import Plan, plan_breakpoints
from labkit.serving.protocol import Refusal
from labkit.serving.provider_cache import ProviderCache
from labkit.serving.usage import Usage

NO_REPLY = np.empty(0, dtype=np.uint32)


@dataclass(slots=True)
class Outcome:
    turn: Turn
    ruler: Ruler
    predicted: Usage
    stored: int  # how many of its stand-ins the provider kept
    verdict: Verdict


class Replay:
    def __init__(self, sections: Sections) -> None:
        self.outcomes: dict[Turn, Outcome] = {}
        self.notes: list[str] = []
        self._conversations = Conversations(sections)
        self._caches: dict[str, ProviderCache] = {}
        self._now = 0.0

    def send(self, request: Request) -> None:
        """Requests must come in order of time."""
        turn, prompt = self._conversations.place(request), _stand_ins(request)
        earlier = self.outcomes[turn.earlier] if turn.earlier else None
        shared = common_prefix(prompt, _stand_ins(earlier.turn.request)) if earlier else 0
        ruler = _ruler(request, len(prompt), earlier, shared)
        cache, scope = self._cache(request), (request.model, request.cache_key)
        try:
            plan = _plan(request)
        except Refusal as refusal:
            self.notes.append(f"Line {request.line} has markers that its provider refuses. {refusal}")
            plan, request.failed = Plan({}, set()), not request.usage

        if earlier and not (plan or request.failed) and shared == earlier.ruler.positions[-1]:
            self._store_reply(request, prompt, ruler, earlier)
        self._now = request.seconds
        alive = cache.prefixes.match(prompt, scope).length
        if request.failed:  # it read nothing, stored nothing and cost nothing
            predicted = Usage(ruler(len(prompt)), 0, 0, 0)
        else:
            predicted = cache.serve(prompt, NO_REPLY, plan, scope, ruler)
            self._conversations.remember(turn)

        gone = bool(earlier and alive < min(shared, earlier.stored))
        rate = earlier.ruler.rate if earlier else STAND_IN_TOKENS
        verdict = judge(Evidence(turn, predicted, rate, shared, ruler(shared), gone))
        writes = [end for end in plan.writes if ruler(end) >= request.rules.minimum_tokens] if plan else []
        stored = max(writes, default=0) if plan else len(prompt)
        self.outcomes[turn] = Outcome(turn, ruler, predicted, stored, verdict)
        # Only now, with the prediction made, may the request's own cache counts be looked at.
        if plan and plan.writes and request.usage:
            _learn_marker_counts(ruler, plan, request.usage, request.rules.minimum_tokens)

    def _cache(self, request: Request) -> ProviderCache:
        rules = request.rules
        if rules.name not in self._caches:
            in_stand_ins = rules.change(capacity_tokens=rules.capacity_tokens // STAND_IN_TOKENS)
            self._caches[rules.name] = ProviderCache(in_stand_ins, lambda: self._now)
        return self._caches[rules.name]

    def _store_reply(self, request: Request, prompt: np.ndarray, ruler: Ruler, earlier: Outcome) -> None:
        """Generated tokens are cached too. What they were shows only now, in the next request's history."""
        asked, start = earlier.turn.request, earlier.ruler.positions[-1]
        end = start - 1
        for section in request.history[len(asked.history) :]:
            if section.role != "assistant":
                break
            end += section.size
        if not start < end < len(prompt) or (asked.model, asked.cache_key) != (
            request.model,
            request.cache_key,
        ):
            return
        if asked.usage:
            generated, by_length = asked.usage.completion_tokens, (end - start) * STAND_IN_TOKENS
            total = asked.usage.prompt_tokens + generated - 1  # a reply's last token is never run
            # Of quite another size, this is not the reply as generated: its reasoning was dropped, say.
            if not max(0, by_length / 3 - 8) < generated < by_length * 2 + 32 or total >= ruler(len(prompt)):
                return
            ruler.pin(end, total)
        self._now = asked.seconds
        prefixes, ends = self._cache(request).prefixes, {end: request.rules.ttl_seconds}
        prefixes.store(prompt, (request.model, request.cache_key), ends=ends, renew=request.rules.renews)


def _stand_ins(request: Request) -> np.ndarray:
    return np.frombuffer(b"".join([*(s.stand_ins for s in request.sections), OPEN_REPLY]), dtype=np.uint32)


def _ruler(request: Request, length: int, earlier: Outcome | None, shared: int) -> Ruler:
    ruler, rate = Ruler(), float(STAND_IN_TOKENS)
    if earlier and earlier.turn.request.model == request.model:
        ruler, rate = earlier.ruler.up_to(shared), earlier.ruler.rate
    estimate = ruler.tokens[-1] + round(rate * (length - ruler.positions[-1]))
    ruler.pin(length, request.usage.prompt_tokens if request.usage else estimate)
    return ruler


def _plan(request: Request) -> Plan | None:
    if not request.rules.breakpoints:
        return None
    sections: list[Section] = request.sections
    starts, opening = accumulate((section.size for section in sections), initial=0), len(request.head)
    blocks = [
        Block(start + end, "developer" if kind == "system" and index >= opening else kind, index, markers)
        for index, (section, start) in enumerate(zip(sections, starts, strict=False))
        for end, kind, markers in section.blocks
    ]
    return plan_breakpoints(request.rules.breakpoints, blocks, request.top_marker, request.options)


def _learn_marker_counts(ruler: Ruler, plan: Plan, usage: Usage, minimum: int) -> None:
    """Read plus written is the exact count at the last marker, and a read ends at a marker too."""
    read, last = usage.cached_tokens or 0, max(plan.writes)
    if usage.cache_write_tokens is None or read + usage.cache_write_tokens > usage.prompt_tokens:
        return
    if read + usage.cache_write_tokens == 0:
        if minimum <= ruler(last) < 1.5 * minimum:  # the provider ignored it, so our estimate was too high
            ruler.pin(last, minimum - 1)
        return
    ruler.pin(last, read + usage.cache_write_tokens)
    nearest = min(plan.writes, key=lambda end: abs(ruler(end) - read))
    if read not in ruler.tokens and nearest != last and abs(ruler(nearest) - read) < read / 5:
        ruler.pin(nearest, read)
