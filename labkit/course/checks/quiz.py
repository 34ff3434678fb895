from typing import Any

# Statement: whether it is true, and the lesson that shows it.
ANSWERS = {
    1: (False, 3),
    2: (True, 1),
    3: (False, 3),
    4: (False, 9),
    5: (True, 4),
    6: (False, 5),
    7: (False, 4),
    8: (False, 3),
    9: (True, 2),
    10: (False, 3),
    11: (False, 7),
    12: (False, 10),
    13: (True, 5),
    14: (False, 2),
    15: (False, 4),
    16: (False, 6),
}


def mark(believed: Any, explain: bool = False) -> None:
    """`believed` holds the numbers of the statements taken to be true."""
    if believed is ...:
        print("· not attempted")
        return
    if not isinstance(believed, list | set | tuple) or any(number not in ANSWERS for number in believed):
        print(f"✗ give a list of numbers from 1 to {len(ANSWERS)}, such as [3, 8]")
        return
    wrong = {n: (true, lesson) for n, (true, lesson) in ANSWERS.items() if (n in believed) != true}
    print(f"{len(ANSWERS) - len(wrong)} of {len(ANSWERS)} right")
    for number, (true, lesson) in wrong.items() if explain else ():
        print(f"Statement {number} is {str(true).lower()}: see lesson {lesson}.")
