"""Each mistake that a check of lessons 7 to 9 names is caught, and named rightly."""

import pytest

from labkit.course.checks import lesson07, lesson08, lesson09

READS = ("read_file", "grep", "list_dir")


def results(calls, run, **changes):
    return [{"role": "tool", "tool_call_id": call["id"], "content": run(call)} | changes for call in calls]


def hits(lines, word):
    return [n for n, line in enumerate(lines) if word in line]


def back(messages, n, stop_at):
    return max(i for i in range(n + 1) if messages[i]["role"] in stop_at)


MISTAKES = [
    (lesson07.one_step, lambda m, run: results(m["tool_calls"], run), "must come first"),
    (lesson07.one_step, lambda m, run: [{"role": "assistant", "tool_calls": m["tool_calls"]}], "unchanged"),
    (lesson07.one_step, lambda m, run: [m, *results(m["tool_calls"][:1], run)], "several calls"),
    (lesson07.one_step, lambda m, run: [m, *results(m["tool_calls"], run, role="user")], "tool_call_id"),
    (lesson07.one_step, lambda m, run: [m, *results(m["tool_calls"], str)], "returned"),
    (lesson07.one_step, lambda m, run: [m, *results(m["tool_calls"], run)], "plain text"),
    (lesson07.one_step, lambda m, run: [m, *results(m["tool_calls"], run)] if len(m) > 2 else [], "alone"),
    (lesson07.tokens_sent, lambda f, g, n: f + g * n, "one request"),
    (lesson07.tokens_sent, lambda f, g, n: f * n + g * n * (n + 1) // 2, "not grown"),
    (lesson07.tokens_sent, lambda f, g, n: f * n, "in all"),
    (lesson07.near, lambda ls, w: [x for n in hits(ls, w) for x in ls[n - 1 : n + 1]], "line after"),
    (lesson07.near, lambda ls, w: [x for n in hits(ls, w) for x in ls[n - 1 : n + 2]], "index -1"),
    (
        lesson07.near,
        lambda ls, w: [x for n in hits(ls, w)[:1] for x in ls[max(0, n - 1) : n + 2]],
        "more than",
    ),
    (lesson07.near, lambda ls, w: [x for n in hits(ls, w) for x in ls[max(0, n - 1) : n + 2]], "once"),
    (
        lesson07.near,
        lambda ls, w: [x for n, x in enumerate(ls) if hits(ls[max(0, n - 1) : n + 2], w)] or ls,
        "no hit",
    ),
    (lesson08.can_reread, lambda tool, result, repeat: repeat() == result and tool in READS, "second time"),
    (
        lesson08.can_reread,
        lambda tool, result, repeat: tool not in ("delete_file", "run_check"),
        "send_email",
    ),
    (
        lesson08.can_reread,
        lambda tool, result, repeat: tool == "read_file" and repeat() == result,
        "only reads",
    ),
    (lesson08.can_reread, lambda tool, result, repeat: tool in READS, "changed since"),
    (lesson08.what_stays, lambda text, save: save(text[:100]), "whole result"),
    (lesson08.what_stays, lambda text, save: save(text), "path alone"),
    (lesson08.what_stays, lambda text, save: save(text) and text.splitlines()[0], "found again"),
    (lesson08.what_stays, lambda text, save: text + save(text), "on disk now"),
    (lesson09.safe_cut, lambda ms, n: n, "call has gone"),
    (lesson09.safe_cut, lambda ms, n: n + (ms[n]["role"] == "tool"), "earlier"),
    (lesson09.safe_cut, lambda ms, n: n - (ms[n]["role"] == "tool"), "parallel"),
    (lesson09.safe_cut, lambda ms, n: back(ms, n, ["user"]), "more than it needs"),
    (lesson09.payback, lambda gone, again, r, w: again * (w - r) / gone, "only the read price"),
    (lesson09.payback, lambda gone, again, r, w: again * w / (gone * r), "read anyway"),
    (lesson09.payback, lambda gone, again, r, w: 1, "divide"),
]


@pytest.mark.parametrize(("check", "attempt", "named"), MISTAKES, ids=[named for *_, named in MISTAKES])
def test_the_mistake_is_named(check, attempt, named):
    verdict = check(attempt)
    assert verdict.status == "not yet" and named in verdict.detail
