"""The start page: its quiz, and a widget that shows whether widgets work."""

from typing import Any

from labkit.language import _
from labkit.views.panel import Panel, Slider
from labkit.views.svg import READ, Drawing

TRUE = {2, 4, 7, 9, 11, 12, 14, 16}
LESSON_OF = dict(enumerate([3, 3, 9, 5, 4, 3, 6, 7, 7, 2, 4, 1, 8, 4, 10, 2], start=1))


def quiz(believed: Any, explain: bool = False) -> None:
    """`believed` holds the numbers of the statements taken to be true."""
    if believed is ...:
        print(_("· not attempted"))
        return
    numbers = list(believed) if isinstance(believed, list | set | tuple | range) else [believed]
    if not all(isinstance(number, int) and number in LESSON_OF for number in numbers):
        print(_("Give a list of numbers from 1 to 16, such as [3, 8]."))
        return
    wrong = sorted(TRUE.symmetric_difference(numbers))
    print(_("{right} of 16 right. Guessing gets about 8.").format(right=16 - len(wrong)))
    if explain:
        for number in wrong:
            said = (
                _("{number} is true: see lesson {lesson}.")
                if number in TRUE
                else _("{number} is false: see lesson {lesson}.")
            )
            print(said.format(number=number, lesson=LESSON_OF[number]))
    elif wrong:
        lessons = sorted({LESSON_OF[number] for number in wrong})
        print(_("Lessons to read first: {lessons}.").format(lessons=", ".join(map(str, lessons))))


def trial_panel() -> Panel:
    def draw(percent: int) -> Drawing:
        drawing = Drawing(40, f"{percent}%")
        drawing.rect(70, 8, 7.8 * percent, 24, READ)
        drawing.text(60, 26, drawing.description, anchor="end")
        return drawing

    return Panel(draw, {"percent": Slider(_("Move me"), 50, 0, 100)})
