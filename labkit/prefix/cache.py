"""Which earlier work can a new prompt reuse? A tree of token runs, with a size limit and expiry.

The path from the root to an entry spells a prefix, so an entry is reachable only through everything before
it. That is the guarantee of vLLM's chained block hashes, but here an entry can end at any token. The engine
hangs K/V on the entries; the simulator and the audit do not.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labkit.prefix.matcher import common_prefix

Cut = Callable[[Any, int, int], Any]  # (payload, start, stop) -> a copy of those tokens' share of it


@dataclass(eq=False, slots=True)
class Entry:
    tokens: np.ndarray  # only this run; the parents hold what comes before
    end: int  # the length of the whole prefix
    payload: Any = field(default=None, repr=False)
    parent: Entry | None = field(default=None, repr=False)
    children: dict[int, Entry] = field(default_factory=dict, repr=False)  # by their first token
    alive_until: float = -math.inf
    # Some providers hit only where a request asked to store, never part-way along a longer prefix.
    stored_until: float = -math.inf
    ttl_seconds: float = math.inf

    def adopt(self, child: Entry) -> None:
        child.parent, self.children[child.tokens.item(0)] = self, child


@dataclass(frozen=True)
class Match:
    length: int  # leading tokens that are in the cache
    entries: list[Entry]  # the entries that hold them; the last may run on past `length`


class PrefixCache:
    def __init__(
        self,
        capacity_tokens: float = math.inf,
        clock: Callable[[], float] = lambda: 0.0,
        cut: Cut = lambda payload, start, stop: None,
    ) -> None:
        self.capacity_tokens, self.clock, self._cut = capacity_tokens, clock, cut
        self.size_tokens = 0
        self._roots: dict[Hashable, Entry] = {}  # a tree for each scope: models and tenants never share
        self._by_last_use: OrderedDict[Entry, None] = OrderedDict()

    def match(self, tokens: np.ndarray, scope: Hashable = None) -> Match:
        """The longest live prefix of `tokens`. This changes nothing."""
        now, entry, path, length = self.clock(), self._roots.get(scope), [], 0
        while entry and length == entry.end < len(tokens):
            entry = entry.children.get(tokens.item(length))
            if entry is None or entry.alive_until <= now:
                break
            path.append(entry)
            length += common_prefix(tokens[length : entry.end], entry.tokens)
        return Match(length, path)

    def store(
        self,
        tokens: np.ndarray,
        scope: Hashable = None,
        *,
        payload: Any = None,
        ends: Mapping[int, float] | None = None,
        renew: bool = True,
    ) -> None:
        """Keep `tokens`. With `ends` (length: seconds to live), keep the prefixes of those lengths."""
        ends = {len(tokens): math.inf} if ends is None else ends
        path = self._insert(tokens[: max(ends, default=0)], scope, payload)
        for end in ends:
            self._split_at(end, path)
        self._touch(path, ends, renew)
        self._evict()

    def _insert(self, tokens: np.ndarray, scope: Hashable, payload: Any) -> list[Entry]:
        """Branch off where the match ends. Returns the entries that spell `tokens`."""
        match = self.match(tokens, scope)
        self._split_at(match.length, match.entries)
        path = [entry for entry in match.entries if entry.end <= match.length]
        if match.length < len(tokens):
            parent = path[-1] if path else self._roots.setdefault(scope, Entry(np.empty(0), 0))
            if expired := parent.children.get(tokens.item(match.length)):
                self._remove(expired)
            entry = Entry(
                tokens[match.length :].copy(), len(tokens), self._cut(payload, match.length, len(tokens))
            )
            parent.adopt(entry)
            path.append(entry)
            self.size_tokens += len(entry.tokens)
        return path

    def _split_at(self, position: int, path: list[Entry]) -> None:
        """Make an entry of `path` end exactly at `position`."""
        index = bisect_left(path, position, key=lambda entry: entry.end)
        if position == 0 or path[index].end == position:
            return
        back = path[index]
        assert back.parent
        length = len(back.tokens)
        keep = length - (back.end - position)
        front = Entry(back.tokens[:keep].copy(), position, self._cut(back.payload, 0, keep))
        front.alive_until = back.alive_until
        back.tokens, back.payload = back.tokens[keep:].copy(), self._cut(back.payload, keep, length)
        back.parent.adopt(front)
        front.adopt(back)
        path.insert(index, front)

    def _touch(self, path: list[Entry], ends: Mapping[int, float], renew: bool) -> None:
        """Deepest first: a parent then outlives its children, and the least recently used entry is a leaf."""
        now, needed_until = self.clock(), -math.inf
        for entry in reversed(path):
            if entry.end in ends and (renew or entry.stored_until <= now):
                entry.ttl_seconds = ends[entry.end]
                entry.stored_until = max(entry.stored_until, now + entry.ttl_seconds)
                needed_until = max(needed_until, entry.stored_until)
            if entry.alive_until < needed_until and (renew or entry.alive_until <= now):
                entry.alive_until = needed_until
            self._by_last_use[entry] = None
            self._by_last_use.move_to_end(entry)

    def _evict(self) -> None:
        """Give up the end of the oldest prefix first: its start is what other prompts may share."""
        while self.size_tokens > self.capacity_tokens:
            oldest = next(iter(self._by_last_use))
            excess = math.ceil(self.size_tokens - self.capacity_tokens)
            keep = len(oldest.tokens) - excess
            if keep <= 0:
                self._remove(oldest)
                continue
            oldest.tokens, oldest.payload = oldest.tokens[:keep].copy(), self._cut(oldest.payload, 0, keep)
            oldest.end -= excess
            oldest.stored_until = -math.inf
            self.size_tokens -= excess

    def _remove(self, top: Entry) -> None:
        assert top.parent
        del top.parent.children[top.tokens.item(0)]
        doomed = [top]
        while doomed:
            entry = doomed.pop()
            doomed.extend(entry.children.values())
            entry.children.clear()  # breaks the cycle with the parent, so K/V is freed at once
            self.size_tokens -= len(entry.tokens)
            del self._by_last_use[entry]
