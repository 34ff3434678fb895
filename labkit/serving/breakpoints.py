"""Where does a breakpoint cache write, and where does it look? Two different lists, which is the trap."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from labkit.prompt.messages import CacheOptions, Marker
from labkit.prompt.template import Block
from labkit.serving.protocol import Refusal
from labkit.serving.rules import Breakpoints


@dataclass(frozen=True)
class Plan:
    writes: dict[int, bool]  # prefix length: whether it asks for the long lifetime
    lookups: set[int]


def plan_breakpoints(
    rule: Breakpoints, blocks: Sequence[Block], top_marker: Marker | None, options: CacheOptions
) -> Plan:
    """`top_marker` and `options` are the request's own `cache_control` and `prompt_cache_options`."""
    by_default = rule.automatic == "by_default"
    automatic = (options if options.mode == "implicit" else None) if by_default else top_marker

    def is_long(marker: Marker) -> bool:
        ttl = marker.ttl or (options.ttl if by_default else None) or rule.ttl
        if ttl not in (rule.ttl, rule.long_ttl):
            raise Refusal(f"A cache ttl is {rule.ttl!r} or {rule.long_ttl!r}, not {ttl!r}.")
        return ttl == rule.long_ttl

    positions = _positions(rule, blocks)

    def look_back(end: int) -> list[int]:
        return [end, *positions[: bisect_right(positions, end - 1)][::-1][: rule.lookback - 1]]

    writes: dict[int, bool] = {}
    lookups: set[int] = set()
    for block in blocks:
        if block.markers and (marker := getattr(block.markers, rule.field)):
            writes[block.end] = is_long(marker)
            lookups.update(look_back(block.end) if rule.explicit_looks_back else [block.end])
    if automatic and positions:
        writes.setdefault(positions[-1], is_long(automatic))
        lookups.update(look_back(positions[-1]))
        if rule.positions == "turns":  # the end of the opening system text is tried however far back it is
            lookups.update([block.end for block in blocks if block.kind == "system"][-1:])

    ordered = sorted(writes.items())
    if rule.refuses_more and len(ordered) > rule.most:
        raise Refusal(f"At most {rule.most} cache markers are allowed, the automatic one included.")
    if any(later > earlier for (_, earlier), (_, later) in pairwise(ordered)):
        raise Refusal(f"A {rule.long_ttl} cache marker must come before every {rule.ttl} one.")
    return Plan(dict(ordered[-rule.most :]), lookups)


def _positions(rule: Breakpoints, blocks: Sequence[Block]) -> list[int]:
    positions = []
    for block, following in zip_longest(blocks, blocks[1:]):
        run_goes_on = following is not None and following.kind == block.kind
        if rule.positions == "blocks":  # every block, but a run of calls or of results counts once
            counts = not (run_goes_on and block.kind in ("tool_call", "tool"))
        elif block.kind == "user":
            counts = not (run_goes_on and following.message == block.message)
        else:
            counts = block.kind in ("tool", "system") and not run_goes_on
        if counts:
            positions.append(block.end)
    return positions
