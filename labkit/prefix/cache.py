"""Which earlier work can a new prompt reuse? A tree of token runs, with a size limit and expiry.

The path from the root to an entry spells a prefix, so an entry is reachable only through everything before
it. That is the guarantee of vLLM's chained block hashes, but here an entry can end at any token and one
array comparison checks a whole run. The engine hangs K/V on the entries; the simulator and audit do not.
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
    key: Hashable = None  # its place among the parent's children
    children: dict[Hashable, Entry] = field(default_factory=dict, repr=False)
    alive_until: float = -math.inf
    # Some providers hit only where a request asked to store, never part-way along a longer prefix.
    stored_until: float = -math.inf
    ttl_seconds: float = math.inf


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
        self._root = Entry(np.empty(0), 0)
        self._by_last_use: OrderedDict[Entry, None] = OrderedDict()

    def match(self, tokens: np.ndarray, scope: Hashable = None) -> Match:
        """The longest live prefix of `tokens`; changes nothing. Scopes (models, tenants) never share."""
        now, entry, entries = self.clock(), self._root, []
        while entry.end < len(tokens):
            start = entry.end
            child = entry.children.get((scope, tokens.item(start)))
            if child is None or child.alive_until <= now:
                break
            entries.append(entry := child)
            if (shared := start + common_prefix(tokens[start : entry.end], entry.tokens)) < entry.end:
                return Match(shared, entries)
        return Match(entry.end, entries)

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
        tokens, now = tokens[: max(ends, default=0)], self.clock()
        match = self.match(tokens, scope)
        path = match.entries
        self._split_at(match.length, path, scope)
        del path[sum(entry.end <= match.length for entry in path) :]
        if match.length < len(tokens):
            new_payload = self._cut(payload, match.length, len(tokens))
            entry = Entry(tokens[match.length :].copy(), len(tokens), new_payload)
            self._attach(entry, path[-1] if path else self._root, (scope, tokens.item(match.length)))
            self.size_tokens += len(entry.tokens)
            path.append(entry)
        for end in ends:
            self._split_at(end, path, scope)

        # Deepest first: a parent then outlives its children, and the least recently used entry is a leaf.
        needed_until = -math.inf
        for entry in reversed(path):
            if entry.end in ends and (renew or entry.stored_until <= now):
                entry.ttl_seconds = ends[entry.end]
                entry.stored_until = max(entry.stored_until, now + entry.ttl_seconds)
                needed_until = max(needed_until, entry.stored_until)
            if entry.alive_until < needed_until and (renew or entry.alive_until <= now):
                entry.alive_until = needed_until
            self._by_last_use.move_to_end(entry)
        self._evict()

    def _attach(self, entry: Entry, parent: Entry, key: Hashable) -> None:
        if expired := parent.children.get(key):
            self._remove(expired)
        entry.parent, entry.key, parent.children[key] = parent, key, entry
        self._by_last_use.setdefault(entry)

    def _split_at(self, position: int, path: list[Entry], scope: Hashable) -> None:
        """Make an entry of `path` end exactly at `position`."""
        index = bisect_left(path, position, key=lambda entry: entry.end)
        if position == 0 or path[index].end == position:
            return
        tail = path[index]
        assert tail.parent
        length = len(tail.tokens)
        keep = length - (tail.end - position)
        head = Entry(tail.tokens[:keep].copy(), position, self._cut(tail.payload, 0, keep))
        head.alive_until = tail.alive_until
        tail.tokens, tail.payload = tail.tokens[keep:].copy(), self._cut(tail.payload, keep, length)
        del tail.parent.children[tail.key]
        self._attach(head, tail.parent, tail.key)
        self._attach(tail, head, (scope, tail.tokens.item(0)))
        path.insert(index, head)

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
        del top.parent.children[top.key]
        doomed = [top]
        while doomed:
            entry = doomed.pop()
            doomed.extend(entry.children.values())
            entry.children.clear()  # breaks the cycle with the parent, so K/V is freed at once
            self.size_tokens -= len(entry.tokens)
            del self._by_last_use[entry]
