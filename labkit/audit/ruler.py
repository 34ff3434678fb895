"""How many tokens are in the first n stand-ins? Exact where a log has said so, and in proportion between."""

from bisect import bisect_left
from dataclasses import dataclass, field


@dataclass(slots=True)
class Ruler:
    positions: list[int] = field(default_factory=lambda: [0])
    tokens: list[int] = field(default_factory=lambda: [0])

    def __call__(self, position: int) -> int:
        right = bisect_left(self.positions, position)
        if self.positions[right] == position:
            return self.tokens[right]
        (start, end), (low, high) = self.positions[right - 1 : right + 1], self.tokens[right - 1 : right + 1]
        return low + (high - low) * (position - start) // (end - start)

    @property
    def rate(self) -> float:
        return self.tokens[-1] / self.positions[-1]

    def up_to(self, position: int) -> "Ruler":
        """For a later prompt that shares this much: the same prefix must keep the same count."""
        kept = bisect_left(self.positions, position)
        return Ruler([*self.positions[:kept], position], [*self.tokens[:kept], self(position)])

    def pin(self, position: int, tokens: int) -> None:
        """A known count. Earlier marks that contradict it go, so counts never fall as a prefix grows."""
        start = end = bisect_left(self.positions, position)
        while start > 1 and self.tokens[start - 1] > tokens:
            start -= 1
        while end < len(self.positions) and (self.positions[end] == position or self.tokens[end] < tokens):
            end += 1
        self.positions[start:end], self.tokens[start:end] = [position], [tokens]
