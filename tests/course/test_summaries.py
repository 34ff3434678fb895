import json
import re
from collections import Counter

import numpy as np
import pytest

from labkit.agent.compaction import FREE_PROMPT, STRUCTURED_PROMPT
from labkit.course import summaries
from labkit.course.summaries import NAMES, STUDY, run
from labkit.course.summary_scores import context_rows, interval, judge_rows, score, summary_rows
from labkit.errors import LabkitError
from labkit.paths import DATA
from labkit.prompt.messages import Message
from labkit.prompt.tokenizer import bundled_tokenizer
from labkit.serving.client import load_server
from tests.rigs.streams import says

CONVERSATIONS = STUDY["conversations"]
PARTS = [part for conversation in CONVERSATIONS.values() for part in conversation["parts"]]
QUESTIONS = [question for part in PARTS for question in part["questions"]]
RECORDING = json.loads((DATA / "recordings" / "drift.json").read_bytes())
OTHERS = ("tool", "assistant")  # who can state a fact, besides the user
RECORDED = RECORDING["data"]


def counts(result):
    return result["count"], result["of"]


def percents(result):
    return tuple(round(100 * result[key]) for key in ("share", "low", "high"))


@pytest.mark.parametrize("name", NAMES)
def test_each_fact_is_stated_once_by_whom_its_question_says(name):
    parts, wording = CONVERSATIONS[name]["parts"], STUDY["wording"][CONVERSATIONS[name]["language"]]
    assert 1200 <= bundled_tokenizer().count("\n".join(part["text"] for part in parts)) <= 1600
    assert [len(part["questions"]) for part in parts] == [6, 4, 4]
    turns = [(part, turn) for part in parts for turn in summaries.turns(part["text"], wording)]
    for part in parts:
        assert len(part["true"]) == len(part["false"]) == 2
        assert 2 * sum(question["by"] == "user" for question in part["questions"]) == len(part["questions"])
        for question in part["questions"]:
            [(where, turn)] = [(where, turn) for where, turn in turns if question["quote"] in turn]
            assert where is part and turn.startswith(wording[question["by"]])
            assert len(set(question["options"])) == 4
    kinds = Counter(question["kind"] for part in parts for question in part["questions"])
    assert kinds == Counter(["goal", "prohibition", "reason", "rejected plan", "replaced rule"], detail=9)


def test_answer_positions_are_balanced_and_two_conversations_are_chinese():
    positions = Counter((question["by"] == "user", question["answer"]) for question in QUESTIONS)
    assert positions == {(by_user, answer): 14 for by_user in (True, False) for answer in "ABCD"}
    assert Counter(each["language"] for each in CONVERSATIONS.values()) == {"en": 6, "zh": 2}


def test_the_prompts_are_the_ones_that_the_agent_uses():
    assert [STUDY["wording"]["en"][style] for style in summaries.STYLES] == [FREE_PROMPT, STRUCTURED_PROMPT]


def scripted(texts):
    """Reads perfectly. Its free summary copies the first message, and its structured one is invented."""
    page = re.fullmatch(r".*?<(record|记录)>\n(.*)\n</\1>(.*)", texts[-1], re.DOTALL)
    if not page:
        return "Done: We flew to Mars." if texts[-1].count("\n") > 7 else texts[0]
    _, record, request = page.groups()
    for question in QUESTIONS:
        if f"{question['ask']}\nA. {question['options'][0]}\n" in request:
            return question["answer"] if question["quote"] in record else "E" if "\nE. " in request else "A"
    false = ["Mars", *(sentence for part in PARTS for sentence in part["false"])]
    return "B" if any(sentence in request for sentence in false) else "A"


def test_a_scripted_model_gets_the_scores_that_it_must():
    def responder(request):
        return Message(role="assistant", content=scripted([message.text for message in request.messages]))

    data = run(load_server("sim:deepseek", responder=responder), ["webhooks", "booking"], {})
    assert json.loads(json.dumps(data)) == data
    assert counts(score(data, "full")) == counts(score(data, "nothing", "not stated")) == (28, 28)
    assert counts(score(data, "structured + anchors", by="user")) == (14, 14)
    assert counts(score(data, "structured + anchors", by=OTHERS)) == (0, 14)
    assert counts(score(data, "free + anchors", minus={"context": "free"})) == (12, 28)
    assert score(data, "guess")["count"] + score(data, "guess", "wrong")["count"] == 28
    # The goal is in the first message, so it can only reach round 3 through each summary in turn.
    assert [counts(score(data, "free", part=1, round=number)) for number in (1, 2, 3)] == [(2, 12)] * 3
    assert [row["share"] for row in summary_rows(data)] == [0, 0, 0, 1, 1, 1]
    assert [counts(row) for row in judge_rows(data)] == [(0, 12), (12, 12)]
    for *_, last in data.values():
        assert 0 <= last["contexts"]["free"]["tokens"] - last["contexts"]["newest"]["tokens"] <= 3


def test_the_cap_is_the_same_for_both_prompts_and_cuts_are_counted():
    def responder(request):
        return Message(role="assistant", content="word " * 400)

    data = run(load_server("sim:deepseek", responder=responder), ["storage"], {})
    assert {(row["cut"], row["tokens"]) for row in summary_rows(data)} == {(1, summaries.SUMMARY_TOKENS)}
    assert counts(score(data, "full", "unreadable")) == (14, 14)


@pytest.mark.parametrize("failure", [(500, {}, {}), says("", "length")])
def test_a_live_run_states_its_size_sets_no_options_and_carries_on_after_an_error(provider, capsys, failure):
    def think_then_answer(body):
        return says(f"<think>C or D?</think>\n{scripted([each['content'] for each in body['messages']])}")

    provider.script, replies = [*[think_then_answer] * 30, failure, think_then_answer], {}
    planned = summaries.estimate(["storage"])["requests"]
    assert provider.bodies == []
    with pytest.raises(LabkitError):
        run("live", ["storage"], replies)
    assert capsys.readouterr().out.startswith(f"live: about {planned} requests")
    assert len(replies) == 30
    assert counts(score(run("live", ["storage"], replies), "full")) == (14, 14)
    assert len(replies) + 1 == len(provider.bodies) <= planned
    assert set().union(*provider.bodies) == {"model", "messages", "stream", "stream_options"}


@pytest.mark.parametrize(
    "reply, expected",
    [
        ("A", "A"),
        ("**B**. A lease runs out", "B"),
        ("A careful reading gives (C).", "C"),
        ("A is right", "A"),
        ("答案是D。", "D"),
        ("Both", "?"),
    ],
)
def test_a_choice_is_read_from_text(reply, expected):
    assert summaries.letter(reply) == expected


def test_sentences_keep_their_headings():
    text = "It took 2.5 s. Good!\n**Done:**\n- Edited a.py\n\nTo do: Test. Ship.\n待办：测试。发布。"
    assert summaries.sentences(text) == [
        "It took 2.5 s.",
        "Good!",
        "Done: Edited a.py",
        "To do: Test.",
        "To do: Ship.",
        "待办： 测试。",
        "待办： 发布。",
    ]


def test_more_questions_on_the_same_conversations_do_not_narrow_an_interval():
    groups = np.random.default_rng(1).integers(2, size=(8, 5))
    few, many = interval(groups), interval(np.tile(groups, 20))
    assert few["low"] < few["share"] == groups.mean() < few["high"]
    assert (many["low"], many["high"]) == (few["low"], few["high"])


def test_a_score_of_no_questions_is_refused():
    with pytest.raises(LabkitError, match="No question was put with .*newest"):
        score(RECORDED, "newest", round=1)


def test_the_recording_is_of_these_conversations():
    assert (RECORDING["function"], tuple(RECORDED)) == ("summaries.run", NAMES)
    for name, rounds in RECORDED.items():
        whole = "\n".join(part["text"] for part in CONVERSATIONS[name]["parts"])
        assert rounds[-1]["contexts"]["full"]["tokens"] == bundled_tokenizer().count(whole)
        for recorded, asked in zip(rounds, (6, 6, 14), strict=True):
            assert {len(quiz["answers"]) for quiz in recorded["contexts"].values()} == {asked}
            for summary in recorded["summaries"].values():
                assert len(summary["verdicts"]) == len(summaries.sentences(summary["text"]))


def test_recorded_scores():
    tables = [
        context_rows(RECORDED, **where) for where in ({"by": "user"}, {"by": OTHERS}, {"outcome": "wrong"})
    ]
    assert {
        row["context"]: (row["tokens"], percents(row), *(other["count"] for other in others))
        for row, *others in zip(context_rows(RECORDED), *tables, strict=True)
    } == {
        "full": (1339, (83, 78, 88), 45, 48, 5),
        "free": (194, (20, 14, 24), 8, 14, 2),
        "structured": (356, (23, 21, 26), 18, 8, 5),
        "newest": (356, (21, 18, 23), 11, 12, 2),
        "nothing": (0, (1, 0, 3), 0, 1, 1),
        "free + anchors": (546, (52, 46, 57), 45, 13, 3),
        "structured + anchors": (707, (46, 39, 54), 44, 8, 6),
        "newest + anchors": (707, (51, 45, 58), 43, 14, 6),
        "nothing + anchors": (350, (38, 35, 42), 43, 0, 5),
        "guess": (0, (33, 26, 39), 16, 21, 73),
    }


@pytest.mark.parametrize(
    "context, rival, points",
    [
        ("structured", "free", (4, -2, 10)),
        ("free + anchors", "free", (32, 29, 35)),
        ("structured + anchors", "structured", (23, 17, 30)),
        ("structured", "newest", (3, -1, 6)),
        ("nothing + anchors", "structured", (15, 12, 18)),
        ("free + anchors", "nothing + anchors", (13, 7, 21)),
        ("free + anchors", "newest + anchors", (1, -10, 12)),
        ("structured + anchors", "newest + anchors", (-4, -14, 7)),
    ],
)
def test_recorded_differences(context, rival, points):
    assert percents(score(RECORDED, context, minus={"context": rival})) == points


def test_recorded_free_summaries_lose_early_facts_and_structured_ones_are_copied():
    assert {
        context: [score(RECORDED, context, part=1, round=number)["count"] for number in (1, 2, 3)]
        for context in RECORDED["webhooks"][0]["contexts"]
    } == {
        "full": [40, 41, 41],
        "free": [18, 10, 9],
        "structured": [19, 19, 19],
        "free + anchors": [31, 27, 26],
        "structured + anchors": [25, 25, 25],
    }
    assert percents(score(RECORDED, "free", part=1, minus={"round": 1})) == (-19, -27, -10)
    assert counts(score(RECORDED, "structured", part=(2, 3))) == (7, 64)
    texts = [[each["summaries"]["structured"]["text"] for each in rounds] for rounds in RECORDED.values()]
    assert sum(second == third for _, second, third in texts) == 3


def test_recorded_sizes_and_verdicts():
    assert [(row["tokens"], row["cut"], *counts(row)) for row in summary_rows(RECORDED)] == [
        (112, 0, 1, 37),
        (117, 0, 0, 39),
        (187, 0, 1, 65),
        (255, 0, 19, 109),
        (302, 0, 26, 128),
        (348, 1, 21, 140),
    ]
    assert [counts(row) for row in judge_rows(RECORDED)] == [(2, 48), (43, 48)]


def test_the_recorded_judge_passes_an_invention_and_the_reader_misses_rejections():
    summary = RECORDED["webhooks"][2]["summaries"]["free"]
    assert "Nothing is merged or deployed yet." in CONVERSATIONS["webhooks"]["parts"][2]["text"]
    assert "The feature has been deployed in the Ireland region" in summary["text"]
    assert set(summary["verdicts"]) == {"A"}
    assert counts(score(RECORDED, "full", kind="rejected plan")) == (2, 8)
