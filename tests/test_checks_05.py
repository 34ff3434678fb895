from datetime import UTC, timedelta

import pytest

from labkit.course.checks import lesson05 as checks
from labkit.prompt.context_blocks import stamp

HOUR = timedelta(hours=1)


def user(text):
    return {"role": "user", "content": text}


def appends(history, question, time):
    history.append(user(f"{time} {question}"))
    return history


def rewrites_system(history, question, time):
    history[0] = {"role": "system", "content": time}
    return appends(history, question, "")


def strips_old_stamps(history, question, time):
    for message in history[1:]:
        message["content"] = message["content"].removeprefix("23:59")
    return appends(history, question, time)


@pytest.mark.parametrize(
    ("check", "answer", "cause"),
    [
        (checks.next_request, lambda history, question, time: None, "return the list"),
        (checks.next_request, lambda history, question, time: appends(history, question, ""), "current time"),
        (checks.next_request, rewrites_system, "system message changed"),
        (checks.next_request, strips_old_stamps, "rewritten"),
        (checks.next_request, lambda history, q, time: [*appends(history, q, ""), user(time)], "keeps"),
        (checks.to_the_minute, stamp, "seconds"),
        (checks.to_the_minute, lambda now: stamp(now.astimezone(UTC), "minute"), "UTC"),
        (checks.to_the_minute, lambda now: stamp(now, "day"), "21:30"),
        (checks.to_the_minute, "{:%Y-%m-%d %H:%M}".format, "offset is missing"),
        (checks.to_the_minute, "{:%Y-%m-%d %H:%M} -05:00".format, "offset is fixed"),
        (checks.to_the_minute, "{:%Y-%m-%d %H:%M %z %Z}".format, "zone's name"),
        (checks.needs_stamp, lambda last, now: True, "will do"),
        (checks.needs_stamp, lambda last, now: now.astimezone(UTC).day != last.astimezone(UTC).day, "UTC"),
        (checks.needs_stamp, lambda last, now: now - last > HOUR, "date has changed"),
        (checks.needs_stamp, lambda last, now: now.date() != last.date(), "too old"),
        (checks.needs_stamp, lambda last, now: now.day != last.day or (now - last).seconds > 3600, "month"),
    ],
)
def test_each_mistake_is_named(check, answer, cause):
    verdict = check(answer)
    assert verdict.status == "not yet" and cause in verdict.detail


def test_right_answers_pass():
    assert checks.next_request(appends).status == "passed"
    assert checks.to_the_minute(lambda now: stamp(now, "minute")).status == "passed"
    assert (
        checks.needs_stamp(lambda last, now: now.date() != last.date() or now - last > HOUR).status
        == "passed"
    )
