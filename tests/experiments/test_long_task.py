"""Each policy on the shop's task."""

from dataclasses import replace

import pytest

from labkit.agent import layers, triggers
from labkit.course.shop import project
from labkit.errors import ContextOverflow
from labkit.experiments import long_task
from labkit.experiments.long_task import REMEDIES, STRATEGIES, measure
from labkit.prompt.messages import text_of


@pytest.fixture
def run(tmp_path):
    return long_task.start(tmp_path)


def test_one_open_order_fixes_everything_under_three_layers(run):
    STRATEGIES["three layers"](run)
    run.agent.run("Make the checks pass.")
    assert project.wrong_prices(run.workspace.root) == {} and run.compactions >= 1


def test_with_no_policy_the_server_refuses():
    run = measure(STRATEGIES["keep everything"])
    assert isinstance(run.error, ContextOverflow) and "prompt is too long" in str(run.error)
    assert not run.judgement.passed


@pytest.mark.parametrize("name", [*REMEDIES, "summary + anchors", "pointers + notes", "three layers"])
def test_the_task_passes_with_its_rules_kept_on_a_seed_that_no_lesson_uses(name):
    run = measure((REMEDIES | STRATEGIES)[name], seed=7)
    assert (run.error, run.judgement.passed, run.judgement.broken) == (None, True, ())


@pytest.mark.parametrize("seed", range(3))
def test_every_rule_is_on_disk_and_in_view_after_twenty_compactions(tmp_path, seed):
    run = long_task.start(tmp_path, seed)
    policy = layers.three_layers(run.workspace, run.window, run.notes, [triggers.subtask_finished])
    run.use(replace(policy, tail_share=0), run.notes.tool)
    run.play()
    assert run.compactions >= 20 and run.judgement.passed and not run.judgement.broken
    progress = (run.workspace.state / "progress.md").read_text(encoding="utf-8")
    for place in (run.notes.text(), progress, "\n".join(map(text_of, run.agent.messages))):
        assert all(f"{rule.words} {rule.why}" in place for rule in run.task.rules)


# DeepSeek reads only whole stored prompts. The newest ends by opening the assistant's turn, where the
# summary request opens the user's, so it falls back one step.
@pytest.mark.parametrize(
    "rules, share", [("anthropic", 0.95), ("openai", 0.95), ("vllm", 0.95), ("deepseek", 0.85)]
)
def test_a_summary_request_reuses_the_prefix_and_reaches_the_bill(rules, share):
    run = measure(STRATEGIES["free summary"], turns=12, rules=rules)
    summaries = [reply.usage for reply in run.replies if reply.text]
    assert len(summaries) == run.compactions > 0
    assert all(usage.cached_tokens > share * usage.prompt_tokens for usage in summaries)


def test_in_a_small_window_cutting_overflows_and_compaction_finishes():
    assert isinstance(measure(REMEDIES["cut to hits"], window=16_000).error, ContextOverflow)
    assert measure(STRATEGIES["three layers"], window=16_000).judgement.passed
