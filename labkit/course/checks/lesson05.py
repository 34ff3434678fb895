"""Are the answers to lesson 5 right: a timestamp, an append-only turn, and when to tell the time again?"""

import copy
import json
from collections.abc import Callable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from labkit.course.exercises import Mistake, exercise
from labkit.prompt.clock import START
from labkit.prompt.messages import Json


@exercise
def next_request(send: Callable[[list[Json], str, str], list[Json]]) -> str:
    history: list[Json] = [{"role": "system", "content": "Be brief."}]
    previous = copy.deepcopy(history)
    for question, time in (("Is it late?", "23:59"), ("And now?", "00:04")):
        sent = copy.deepcopy(send(history, question, time))
        if not isinstance(sent, list) or question not in json.dumps(sent):
            raise Mistake("return the list of messages to send, with the new question in it")
        if time not in json.dumps(sent):
            raise Mistake("the request does not hold the current time")
        if sent[0] != previous[0]:
            raise Mistake("the system message changed, and the whole history is behind it")
        if sent[: len(previous)] != previous:
            raise Mistake("an earlier message was rewritten: an old timestamp must stay as it was")
        if sent != history:
            raise Mistake("what you sent is not what `history` keeps, so the next request will not extend it")
        history.append({"role": "assistant", "content": "Yes."})
        previous = copy.deepcopy(history)
    return "each request extends the one before"


@exercise
def to_the_minute(write: Callable[[datetime], str]) -> str:
    winter = datetime(2027, 1, 4, 21, 30, 5, tzinfo=ZoneInfo("America/New_York"))
    text, summer_text = write(winter), write(winter.replace(month=7))
    if text != write(winter + timedelta(seconds=40)):
        raise Mistake("two times in the same minute give different text: the seconds are still there")
    if "02:30" in text:
        raise Mistake("this is UTC, where it is already tomorrow: keep the user's local time")
    if "2027-01-04" not in text or "21:30" not in text:
        raise Mistake("write the date as 2027-01-04 and the time as 21:30")
    if "-0500" not in text.replace(":", ""):
        raise Mistake("the offset is missing, so the model cannot compare this with a time in a log")
    if "-0400" not in summer_text.replace(":", ""):
        raise Mistake("the offset is fixed, but summer time changes it: take it from `now`")
    if "America/New_York" not in text:
        raise Mistake("the zone's name is missing: an offset or `EST` does not say when summer time starts")
    return text


@exercise
def needs_stamp(needs: Callable[[datetime, datetime], bool]) -> str:
    evening, morning = START.replace(hour=23, minute=50), START.replace(hour=7, minute=50)
    if needs(START, START + timedelta(minutes=20)):
        raise Mistake("20 minutes later on the same day, the old stamp will do")
    if needs(morning, morning + timedelta(minutes=20)):
        raise Mistake("you compare dates in UTC, but it is the user's midnight that matters")
    if not needs(evening, evening + timedelta(minutes=20)):
        raise Mistake("23:50 to 00:10 is only 20 minutes, but the date has changed")
    if not needs(START, START + timedelta(minutes=90)):
        raise Mistake("after more than an hour the stamp is too old, even on the same day")
    if not needs(START, START + timedelta(days=31, minutes=5)):
        raise Mistake("a month passed unnoticed: `.day` and `.seconds` each leave out the larger units")
    return "the model is never a day wrong, or more than an hour"
