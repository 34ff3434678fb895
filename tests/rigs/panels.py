"""Every widget of the course, and the ends of each control's range."""

from labkit.course import crossover, lesson01, lesson02, lesson03, start
from labkit.course.pieces import ours
from labkit.views.placement import placement_lab

AWKWARD_TEXT = "<script>window.hacked = 1</script> $x^2$ 缓存 é🙂 & <b>"
MODEL = lesson01.recall_model(ours("attention"), ours("multi_head"))
PANELS = {
    "00_start": start.trial_panel,
    "01_attention": lambda: lesson01.attention_panel(MODEL),
    "02_kv_cache": lambda: lesson02.generation_panel(MODEL, ours("KVCache"), ours("generate")),
    "03_prefix_cache": lambda: lesson03.edit_panel(ours("reusable")),
    "05_time": lambda: placement_lab((ours("system_prompt"), ours("user_message"))),
    "09_compaction": crossover.crossover_panel,
}


def extremes(control):
    if hasattr(control, "options"):
        return [value for _label, value in control.options]
    return ["", "\x00\r\n", AWKWARD_TEXT] if isinstance(control.value, str) else [control.min, control.max]
