"""The shop, its judge and its stand-in."""

import subprocess
import sys
from dataclasses import replace

import pytest

from labkit.agent.tools import coding_tools, confirmed
from labkit.cli.session.check import shell_check
from labkit.course.shop import project
from labkit.course.shop.extract import sum_basic, words
from labkit.course.shop.stand_in import DECLINED, stand_in
from labkit.course.shop.tasks import WORDINGS, judge, make_task
from labkit.errors import LabkitError
from labkit.experiments import long_task
from labkit.prompt.messages import ChatRequest


@pytest.fixture
def run(tmp_path):
    return long_task.start(tmp_path)


def test_the_in_process_check_says_what_the_real_one_says(run):
    root = run.workspace.root
    real = subprocess.run([sys.executable, "check.py"], cwd=root, capture_output=True, encoding="utf-8")
    assert (
        project.sample_check(root)() == f"Check failed (exit code {real.returncode}).\n{real.stdout.strip()}"
    )
    assert set(project.wrong_prices(root)) == set(project.planted_faults(0).values())
    assert (root / "tariff.txt").read_bytes().count(b"\n") == 3000


def test_the_project_is_never_copied_over_someone_s_files(run):
    with pytest.raises(LabkitError, match="not an empty folder"):
        project.copy_project(run.workspace.root)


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
    assert project.sample_check(run.workspace.root)().startswith("Check passed")
    assert not judge(run.task, run.workspace.root).passed


def test_the_stand_in_declines_other_work(run):
    assert run.agent.run("Write me a poem.") == DECLINED
    (run.workspace.root / "tariff.txt").unlink()
    assert run.agent.run("Make the checks pass.") == DECLINED


def test_the_summariser_cannot_tell_a_rule_from_nonsense():
    """Respelling every word changes no choice, so meaning plays no part."""
    cipher = str.maketrans("abcdefghijklmnopqrstuvwxyz", "nopqrstuvwxyzabcdefghijklm")
    turns = [turn.lower() for turn in make_task().turns]
    kept = sum_basic(turns, 60)
    assert 50 <= len(kept.split()) <= 60
    assert sum_basic([turn.translate(cipher) for turn in turns], 60) == kept.translate(cipher)


def test_the_stand_in_works_with_the_real_check_and_stops_when_declined(run):
    tools = coding_tools(run.workspace, shell_check(f'"{sys.executable}" check.py', run.workspace))
    run.agent.tools = confirmed(tools, lambda question: not question.startswith("edit_file"))
    assert "declined" in run.agent.run(run.task.turns[0])
    assert len(project.wrong_prices(run.workspace.root)) == 24
    run.agent.tools = tools
    assert run.agent.run(run.task.turns[0]) == f"Corrected {run.task.prices[0]}."
    assert len(project.wrong_prices(run.workspace.root)) == 23
