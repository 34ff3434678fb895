"""What time is it? Whatever the lesson says: expiry and timestamps run on this clock, and nothing sleeps."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

START = datetime(2027, 1, 4, 9, 30, tzinfo=ZoneInfo("Asia/Shanghai"))


@dataclass
class VirtualClock:
    start: datetime = START
    elapsed_seconds: float = 0.0

    def __call__(self) -> float:
        """Seconds, as `time.monotonic` gives them, so that either can be passed to a cache."""
        return self.elapsed_seconds

    def advance(self, seconds: float) -> None:
        self.elapsed_seconds += seconds

    def now(self) -> datetime:
        # Through a timestamp, because adding to a zoned datetime ignores a change to summer time.
        return datetime.fromtimestamp(self.start.timestamp() + self.elapsed_seconds, self.start.tzinfo)
