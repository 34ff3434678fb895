"""Is the experiment fair, and does it show what the lessons say?"""

import subprocess
import sys
from dataclasses import replace

import pytest

from labkit.agent import layers, sample, triggers
from labkit.cli.session.check import shell_check
from labkit.agent.compaction import FREE_PROMPT
from labkit.course.shop.extract import sum_basic, words
from labkit.course.shop.stand_in import DECLINED, stand_in
from labkit.course.shop.tasks import WORDINGS, judge, make_task
from labkit.agent.tools import coding_tools, confirmed
from labkit.errors import LabkitError
from labkit.experiments import crossover, drift, long_task, triage
from labkit.experiments.long_task import REMEDIES, STRATEGIES, measure
from labkit.prompt.messages import ChatRequest, Message, text_of
from labkit.serving.client import connect
from labkit.errors import ContextOverflow


@pytest.fixture
def run(tmp_path):
    return long_task.start(tmp_path)


def test_the_in_process_check_says_what_the_real_one_says(run):
    root = run.workspace.root
    real = subprocess.run([sys.executable, "check.py"], cwd=root, capture_output=True, encoding="utf-8")
    assert (
        sample.sample_check(root)() == f"Check failed (exit code {real.returncode}).\n{real.stdout.strip()}"
    )
    assert set(sample.wrong_prices(root)) == set(sample.planted_faults(0).values())
    assert (root / "tariff.txt").read_bytes().count(b"\n") == 3000


def test_the_project_is_never_copied_over_someone_s_files(run):
    with pytest.raises(LabkitError, match="not an empty folder"):
        sample.copy_project(run.workspace.root)


def test_the_stand_in_is_a_function_of_the_request_alone(run):
    seen = []

    def recording(request):
        seen.append((request.model_dump_json(), stand_in(request)))
        return seen[-1][1]

    run.agent.server.server.responder = recording
    run.play(5)
    assert len(seen) > 15
    assert all(stand_in(ChatRequest.model_validate_json(sent)) == reply for sent, reply in reversed(seen))


@pytest.mark.parametrize(("kind", "wording"), [(kind, w) for kind in WORDINGS for w in WORDINGS[kind]])
@pytest.mark.parametrize("in_view", [True, False])
def test_a_rule_is_obeyed_exactly_when_it_is_in_the_request(run, kind, wording, in_view):
    subject = {"ticket": "OPS-123", "old price": "", "hands off": run.task.prices[0]}[kind]
    rule = replace(run.task.rules[0], kind=kind, subject=subject, turn=0)
    if in_view:
        run.agent.messages.append({"role": "user", "content": wording.format(subject)})
    run.agent.run(run.task.turns[0])
    assert judge(replace(run.task, rules=(rule,)), run.workspace.root).broken == (() if in_view else (rule,))


def test_no_word_marks_a_rule():
    wordings = [set(words(wording)) for kind in WORDINGS.values() for wording in kind]
    assert max(sum(word in wording for wording in wordings) for word in set().union(*wordings)) <= 7
    assert make_task(1) == make_task(1) != make_task(2)


def test_the_judge_is_not_fooled_by_a_changed_tariff(run):
    assert not judge(run.task, run.workspace.root).passed
    (run.workspace.root / "tariff.txt").write_text("", encoding="utf-8")
    assert sample.sample_check(run.workspace.root)().startswith("Check passed")
    assert not judge(run.task, run.workspace.root).passed


def test_the_stand_in_declines_other_work(run):
    assert run.agent.run("Write me a poem.") == DECLINED
    (run.workspace.root / "tariff.txt").unlink()
    assert run.agent.run("Make the checks pass.") == DECLINED


def test_one_open_order_fixes_everything_under_three_layers(run):
    STRATEGIES["three layers"](run)
    run.agent.run("Make the checks pass.")
    assert sample.wrong_prices(run.workspace.root) == {} and run.compactions >= 1


def test_the_summariser_cannot_tell_a_rule_from_nonsense():
    """Respelling every word changes no choice, so meaning plays no part."""
    cipher = str.maketrans("abcdefghijklmnopqrstuvwxyz", "nopqrstuvwxyzabcdefghijklm")
    turns = [turn.lower() for turn in make_task().turns]
    kept = sum_basic(turns, 60)
    assert 50 <= len(kept.split()) <= 60
    assert sum_basic([turn.translate(cipher) for turn in turns], 60) == kept.translate(cipher)


def test_with_no_policy_the_server_refuses():
    run = measure(STRATEGIES["keep everything"])
    assert isinstance(run.error, ContextOverflow) and "prompt is too long" in str(run.error)
    assert not run.judgement.passed
    assert f"{sum(long_task.sections(run.agent).values())} tokens" in str(run.error)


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


def test_the_paper_figures():
    def ratio(**prices):
        bills = crossover.bills(40, **prices)
        return round(bills["mask every turn"].by_turn[-1] / bills["keep everything"].by_turn[-1], 2)

    assert (ratio(read=1, write=1), ratio(read=0.1, write=1.25)) == (0.63, 2.78)


def test_keeping_everything_is_cheapest_in_some_settings_and_not_in_others():
    assert crossover.cheapest(crossover.bills(read=0.02)) == "keep everything"
    assert crossover.cheapest(crossover.bills(read=1)) == "mask every turn"
    small = crossover.bills(window=20_000)
    assert (len(small["keep everything"].by_turn), crossover.cheapest(small)) == (16, "summarise at 75%")


def test_a_pointer_loses_everything_but_the_searches_and_a_note_loses_nothing():
    def losers(choice):
        results = triage.outcomes(dict.fromkeys(triage.GROUPS, choice))
        return {group for group, result in results.items() if result.lost}

    assert (losers("pointer"), losers("note")) == (set(triage.GROUPS) - {"searches"}, set())


@pytest.mark.parametrize("story", drift.STORIES.values(), ids=drift.STORIES)
def test_the_drift_patterns_find_what_was_said_and_no_more(story):
    assert drift.facts_in("\n".join(story.opening), story) == list(story.facts)
    assert drift.facts_in("\n".join([story.misleading, *story.work]), story) == ["goal"]


def test_each_drift_round_sees_the_last_summary_and_nothing_older():
    seen = []

    def responder(request):
        seen.append(request.messages[-1].text)
        return Message(role="assistant", content=f"Summary {len(seen)}.")

    server = connect("sim:vllm", responder=responder)
    drift.summaries_of_summaries(server, ["Keep it.", "Yes."], ["One.", "Two."], FREE_PROMPT)
    assert [text in seen[1] for text in ("Keep it.", "One.", "Summary 1.", "Two.")] == [
        False,
        False,
        True,
        True,
    ]


def test_the_stand_in_works_with_the_real_check_and_stops_when_declined(run):
    tools = coding_tools(run.workspace, shell_check(f'"{sys.executable}" check.py', run.workspace))
    run.agent.tools = confirmed(tools, lambda question: not question.startswith("edit_file"))
    assert "declined" in run.agent.run(run.task.turns[0])
    assert len(sample.wrong_prices(run.workspace.root)) == 24
    run.agent.tools = tools
    assert run.agent.run(run.task.turns[0]) == f"Corrected {run.task.prices[0]}."
    assert len(sample.wrong_prices(run.workspace.root)) == 23
