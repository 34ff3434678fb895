"""Are the answers to lesson 9's exercises right?"""

from collections.abc import Callable
from math import isclose

from labkit.course.exercises import Mistake, exercise
from labkit.prompt.messages import Json


@exercise
def safe_cut(cut: Callable[[list[Json], int], int]) -> None:
    roles = ["system", "user", "assistant", "tool", "assistant", "tool", "tool", "tool", "user", "assistant"]
    for wanted, right in [(3, 2), (7, 4), (4, 4), (8, 8), (9, 9)]:
        got = cut([{"role": role} for role in roles], wanted)
        if got == right:
            continue
        if got > wanted:
            raise Mistake("move the cut earlier, not later, or you drop a result that was meant to stay")
        if roles[got] == "tool" and got < wanted:
            raise Mistake("parallel calls have several results, so one step back may not be enough")
        if roles[got] == "tool":
            raise Mistake("the kept part starts with a tool result whose call has gone")
        raise Mistake(f"that keeps more than it needs to: a cut at {right} is safe")


@exercise
def payback(requests: Callable[[int, int, float, float], float]) -> str:
    for removed, rewritten, read, write in [(10_000, 3000, 0.1, 1.25), (830, 9000, 0.5, 1.0)]:
        got, extra = requests(removed, rewritten, read, write), rewritten * (write - read)
        if isclose(got, extra / (removed * read)):
            continue
        if isclose(got, extra / removed) or isclose(got, rewritten * write / removed):
            raise Mistake("the removed tokens were cached, so each saves only the read price")
        if isclose(got, rewritten * write / (removed * read)):
            raise Mistake("the rewritten tokens would have been read anyway, so the extra is write - read")
        raise Mistake("divide the extra cost of the rewrite by what each request saves")
    return (
        f"masking one result takes {requests(830, 9000, 0.1, 1.25):.0f} requests to pay back, at 0.1 and 1.25"
    )
