"""What would this provider read and write for this prompt? The one prefix cache, under a profile's rules."""

from collections.abc import Callable, Hashable

import numpy as np

from labkit.prefix.cache import PrefixCache
from labkit.serving.breakpoints import Plan
from labkit.serving.rules import Rules
from labkit.serving.usage import Usage


def reported_hit(shared_tokens: int, prompt_tokens: int, rules: Rules) -> int:
    """What is left of a usable prefix after the held-back tail, the step and the minimum."""
    usable = max(0, min(shared_tokens, prompt_tokens - rules.held_back_tokens))
    hit = usable // rules.step_tokens * rules.step_tokens
    return hit if hit >= rules.minimum_tokens and shared_tokens > rules.minimum_share * prompt_tokens else 0


class ProviderCache:
    def __init__(self, rules: Rules, clock: Callable[[], float]) -> None:
        self.rules = rules
        self.prefixes = PrefixCache(rules.capacity_tokens, clock)

    def serve(
        self,
        prompt: np.ndarray,
        reply: np.ndarray,
        plan: Plan | None = None,
        scope: Hashable = None,
        count: Callable[[int], int] = int,
        ttl_seconds: float | None = None,
    ) -> Usage:
        """Look `prompt` up, then store what the provider would. `plan` is for breakpoint caches.

        The audit has no tokens, so it passes stand-ins and a `count` of the tokens in the first n of them.
        `ttl_seconds` is for a request that chooses its lifetime without a marker.
        """
        rules, now = self.rules, self.prefixes.clock()
        match = self.prefixes.match(prompt, scope)
        stored = {
            e.end: e.ttl_seconds for e in match.entries if e.end <= match.length and e.stored_until > now
        }
        prompt_tokens = count(len(prompt))

        if plan is None:
            ttl_seconds = ttl_seconds or rules.ttl_seconds
            sequence = np.concatenate([prompt, reply[:-1]])  # a reply's last token is never run
            ends = {len(sequence): ttl_seconds}
            usable = match.length
            if rules.hits_end_at == "stored_prefix":
                usable = max(stored, default=0)
                # A shared start is stored only now that a second request has shown it: the third one hits.
                ends |= dict.fromkeys([len(prompt), match.length, usable], ttl_seconds)
            self.prefixes.store(sequence, scope, ends=ends, renew=rules.renews)
            return Usage(prompt_tokens, len(reply), reported_hit(count(usable), prompt_tokens, rules), 0)

        assert rules.breakpoints
        usable = max(plan.lookups & stored.keys(), default=0)
        read = reported_hit(count(usable), prompt_tokens, rules)
        writes = {end: long for end, long in plan.writes.items() if count(end) >= rules.minimum_tokens}
        lifetimes = {False: rules.ttl_seconds, True: rules.breakpoints.long_ttl_seconds}
        ends = {end: lifetimes[long] for end, long in writes.items()}
        # An entry keeps the lifetime it was paid for, whichever marker finds it.
        ends |= {end: stored[end] for end in [usable, *writes] if end in stored}
        self.prefixes.store(prompt, scope, ends=ends, renew=rules.renews)

        def written(lengths: list[int]) -> int:
            return max(0, count(max(lengths, default=0)) - read)

        long_writes = [end for end, long in writes.items() if long]
        return Usage(prompt_tokens, len(reply), read, written(list(writes)), written(long_writes))
