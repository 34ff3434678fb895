import json
from itertools import count

import pytest

from labkit.course.checks import lesson04 as checks
from labkit.prompt.layout import marked

MARKER = {"cache_control": {"type": "ephemeral"}}
ids = count()


def pair(on_system=lambda message: message, on_user=lambda message: message):
    return lambda system, question: [
        on_system({"role": "system", "content": system}),
        on_user({"role": "user", "content": question}),
    ]


def by_name(tools):
    return sorted(tools, key=lambda tool: tool["function"]["name"])


def sorted_keys(tools):
    return json.loads(json.dumps(tools, sort_keys=True))


@pytest.mark.parametrize(
    ("check", "answer", "cause"),
    [
        (checks.job_prompt, lambda **parts: list(parts.values()), "one string"),
        (checks.job_prompt, lambda **parts: f"{next(ids)} {parts}", "fresh id"),
        (checks.job_prompt, "{rules} {customer} {ticket}".format, "`today` is missing"),
        (checks.job_prompt, "{today} {rules} {customer} {ticket}".format, "`today` comes before `rules`"),
        (checks.job_prompt, "{rules} {today} {ticket} {customer}".format, "`ticket` comes before `customer`"),
        (checks.marked_messages, pair(), "no marker"),
        (checks.marked_messages, pair(on_user=lambda m: marked(m, MARKER)), "after the question"),
        (checks.marked_messages, pair(lambda m: m | MARKER), "on the message"),
        (checks.marked_messages, pair(lambda m: marked(m, {"prompt_cache_breakpoint": {}})), "OpenAI's"),
        (checks.marked_messages, lambda system, question: pair()(system, question)[:1], "two messages"),
        (checks.canonical, lambda tools: tools[:1], "nothing added or lost"),
        (checks.canonical, sorted_keys, "sort them by name"),
        (checks.canonical, lambda tools: [dict(sorted(t.items())) for t in by_name(tools)], "every depth"),
    ],
)
def test_each_mistake_is_named(check, answer, cause):
    verdict = check(answer)
    assert verdict.status == "not yet" and cause in verdict.detail


def test_right_answers_pass():
    assert checks.job_prompt("{rules} {today} {customer} {ticket}".format).status == "passed"
    assert checks.marked_messages(pair(lambda m: marked(m, MARKER))).status == "passed"
    assert checks.canonical(lambda tools: sorted_keys(by_name(tools))).status == "passed"
