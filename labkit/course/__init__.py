"""What every lesson uses: checks, recordings and ways to show a result. Each has a module of its own, too."""

from labkit.course.charts import show_bars, show_lines, show_strips
from labkit.course.display import progress, reveal, say, show_source, show_table
from labkit.course.pieces import check, yours
from labkit.course.recordings import evidence

__all__ = [
    "check",
    "evidence",
    "progress",
    "reveal",
    "say",
    "show_bars",
    "show_lines",
    "show_source",
    "show_strips",
    "show_table",
    "yours",
]
