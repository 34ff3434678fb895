"""Are the answers to lesson 8's exercises right?"""

from collections.abc import Callable

from labkit.course.exercises import Mistake, exercise


@exercise
def can_reread(decide: Callable[[str, str, Callable[[], str]], bool]) -> None:
    for tool in ("delete_file", "run_check", "send_email"):
        repeated: list[bool] = []

        def repeat(repeated: list[bool] = repeated) -> str:
            repeated.append(True)
            return "same"

        verdict = decide(tool, "same", repeat)
        if repeated:
            raise Mistake(
                f"you ran {tool} a second time: list the tools that are safe, and repeat only those"
            )
        if verdict:
            raise Mistake(f"{tool} may have side effects, so repeating it is not rereading")
    for tool in ("read_file", "grep", "list_dir"):
        if not decide(tool, "same", lambda: "same"):
            raise Mistake(f"{tool} only reads, so its result can be had again if nothing has changed")
        if decide(tool, "before", lambda: "after"):
            raise Mistake("the file has changed since, so the old text cannot be had again")


@exercise
def what_stays(shorten: Callable[[str, Callable[[str], str]], str]) -> None:
    conclusion, place, saved = "Migration failed: 3 rows have no date.", "notes/2027-01-04.md, note 9", []
    result = "\n".join([conclusion, *(f"  row {n} checked" for n in range(200))])

    def save(text: str) -> str:
        saved.append(text)
        return place

    kept = shorten(result, save)
    if saved != [result]:
        raise Mistake("save the whole result, once and word for word: you cannot know which line will matter")
    if conclusion not in kept:
        raise Mistake("a path alone is not enough, because a model may never open its notes")
    if place not in kept:
        raise Mistake("without the place that save() returned, the details cannot be found again")
    if "row 1 " in kept:
        raise Mistake("the details are on disk now, so they need not stay in the context too")
