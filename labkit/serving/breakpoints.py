"""Where does a breakpoint cache write, and where does it look? Two different lists, which is the trap."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from labkit.language import _
from labkit.prompt.messages import CacheOptions, Markable, Marker
from labkit.serving.protocol import Refusal
from labkit.serving.rules import Breakpoints

# The fields of the template's Block: end, kind, message, markers. The audit has these, and no template.
Blocks = Sequence[tuple[int, str, int | None, Markable | None]]

TOO_MANY = _(
    "At most {most} cache markers are allowed, the automatic one included. This request has {count}."
)
LONG_COMES_FIRST = _("A {long} cache marker must come before every {usual} one.")
UNKNOWN_TTL = _("A cache ttl is {usual!r} or {long!r}, not {given!r}.")


@dataclass(frozen=True)
class Plan:
    writes: dict[int, bool]  # prefix length: whether it asks for the long lifetime
    lookups: set[int]


def plan_breakpoints(
    rule: Breakpoints, blocks: Blocks, top_marker: Marker | None, options: CacheOptions
) -> Plan:
    """`top_marker` and `options` are the request's own `cache_control` and `prompt_cache_options`."""
    by_default = rule.automatic == "by_default"
    automatic = (options if options.mode == "implicit" else None) if by_default else top_marker

    def is_long(marker: Marker) -> bool:
        ttl = marker.ttl or (options.ttl if by_default else None) or rule.ttl
        if ttl not in (rule.ttl, rule.long_ttl):
            raise Refusal(UNKNOWN_TTL.format(usual=rule.ttl, long=rule.long_ttl, given=ttl))
        return ttl == rule.long_ttl

    positions = _positions(rule, blocks)

    def look_back(end: int) -> list[int]:
        before = bisect_left(positions, end)
        return [*positions[max(0, before - rule.lookback + 1) : before], end]

    writes: dict[int, bool] = {}
    lookups: set[int] = set()
    for end, _kind, _message, markers in blocks:
        if markers and (marker := getattr(markers, rule.field)):
            writes[end] = is_long(marker)
            lookups.update(look_back(end) if rule.explicit_looks_back else [end])
    if automatic and positions:
        writes.setdefault(positions[-1], is_long(automatic))
        lookups.update(look_back(positions[-1]))
        if rule.positions == "turns":  # the end of the opening system text is tried however far back it is
            lookups.update([end for end, kind, _, _ in blocks if kind == "system"][-1:])

    ordered = sorted(writes.items())
    if rule.refuses_more and len(ordered) > rule.most:
        raise Refusal(TOO_MANY.format(most=rule.most, count=len(ordered)))
    if any(later > earlier for (_, earlier), (_, later) in pairwise(ordered)):
        raise Refusal(LONG_COMES_FIRST.format(long=rule.long_ttl, usual=rule.ttl))
    return Plan(dict(ordered[-rule.most :]), lookups)


def _positions(rule: Breakpoints, blocks: Blocks) -> list[int]:
    positions, every_block = [], rule.positions == "blocks"
    for block, following in pairwise([*blocks, (0, "", None, None)]):
        (end, kind, message), (next_kind, next_message) = block[:3], following[1:3]
        run_goes_on = next_kind == kind
        if every_block:  # but a run of calls or of results counts once
            counts = not (run_goes_on and kind in ("tool_call", "tool"))
        elif kind == "user":
            counts = not (run_goes_on and next_message == message)
        else:
            counts = kind in ("tool", "system") and not run_goes_on
        if counts:
            positions.append(end)
    return positions
