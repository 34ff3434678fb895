"""A check passes every right answer, fails every wrong one, and says something true and useful."""

import pytest

from labkit.course.exercises import define, fault
from labkit.course.pieces import exercise, solutions
from tests.course.answers import RIGHT, WRONG
from tests.course.mutants import mutants

each_exercise = pytest.mark.parametrize("name", solutions())

# The mutants that still do what the task asks. A "?" stands in place of wording that the task leaves free.
STILL_RIGHT = {
    "KVCache": ["self.keys[-1]"],
    "chained_keys": ["([], 1)", "([], -1)"],
    "BreakpointCache": ["max(-1, index"],
    "system_prompt": ["'?{name}", "{name}?"],
    "user_message": ["{name}?"],
    "note": ["[:100]}?", "}?{name}", "{name}?", "[:101]", "[-101:]"],
    "safe_cut": ["continue"],
    "open_turn": ["'?{user}", "{user}?"],
    "prepare": [
        "no messages[0]['content'] =",
        "messages[0]['?'] =",
    ],  # the automatic marker alone is near par
}


def verdict(name, source, seed=0):
    return fault(exercise(name), define(source, name), solutions()[name][1], name, seed)


def edited(name, *edit):
    """The solution with one edit, or a whole other answer."""
    assert len(edit) == 1 or edit[0] in solutions()[name][1]
    return solutions()[name][1].replace(*edit) if len(edit) == 2 else edit[0]


@each_exercise
def test_the_solution_passes_and_is_short(name):
    source = solutions()[name][1]
    assert verdict(name, source) is verdict(name, source, seed=1) is None
    assert (
        len([line for line in source.splitlines() if line and not line.startswith(("from", "import"))]) <= 25
    )


@each_exercise
def test_every_mutant_that_breaks_the_task_is_caught(name):
    survivors = [slip for slip, source in mutants(solutions()[name][1]) if verdict(name, source) is None]
    excused = STILL_RIGHT.get(name, [])
    assert [slip for slip in survivors if not any(words in slip for words in excused)] == []
    assert len(survivors) == len(excused)


@each_exercise
def test_each_known_mistake_gets_its_own_name(name):
    for words, edit in exercise(name).mistakes.items():
        assert verdict(name, edited(name, *edit)).startswith(words)


@pytest.mark.parametrize(
    "name, edit", [(name, edit) for name in RIGHT for edit in RIGHT[name]], ids=lambda x: str(x)[:20]
)
def test_a_right_answer_in_another_style_passes(name, edit):
    assert verdict(name, edited(name, *edit)) is None


@pytest.mark.parametrize(
    "name, edit, said",
    [(name, row[:-1], row[-1]) for name in WRONG for row in WRONG[name]],
    ids=lambda x: str(x)[:20],
)
def test_a_wrong_answer_is_told_what_is_wrong(name, edit, said):
    assert said in (found := verdict(name, edited(name, *edit)))
    assert "pydantic" not in found and "labkit" not in found
    shown = [
        line.partition(": ")[2] for line in found.split("\n") if line.startswith(("Expected: ", "Got: "))
    ]
    assert len(shown) == len(set(shown))


@pytest.mark.parametrize("name", [name for name in solutions() if name.islower()])
@pytest.mark.parametrize(
    "result", ["None", "7", "'text'", "[]", "[None, [1]]", "{'a': 1}", "object()", "1 / 0"]
)
def test_nonsense_is_refused_without_an_error_of_the_checks_own(name, result):
    found = verdict(name, f"def {name}(*given):\n    return {result}")
    assert found and ("raised" in found) == (result == "1 / 0")
    assert ("`return` missing" in found) == (result == "None")


def test_a_loop_with_no_end_is_stopped():
    assert "does not finish" in verdict("reusable", "def reusable(a, b):\n    while True:\n        a = b")
