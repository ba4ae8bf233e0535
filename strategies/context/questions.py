"""The choices that make a context. Each is off unless it is drawn or given, and the reducer can switch each off."""

from collections.abc import Sequence
from typing import TypeVar

from difftest.core.case import Case
from difftest.strategies.choices import Choice, Choices
from difftest.strategies.program.wiring import choice_name

T = TypeVar("T")


class Questions:
    """Asks a draw's `Choices`, and remembers only the answers that switch something on."""

    def __init__(self, choices: Choices, case: Case) -> None:
        self.choices = choices
        wiring = choices.made["wiring"].value if "wiring" in choices.made else ()
        wiring = [node for node in wiring if not node.by_caller]
        # A call goes by its node's number, which stays as the reducer drops other calls. A mask's calls have none.
        self.numbers: list[int | None] = list(range(len(case.calls)))
        if len(wiring) == len(case.calls):
            self.numbers = [node.number for node in wiring]

    @property
    def calls(self) -> list[int]:
        """The places of the calls that questions can be about."""
        return [place for place, number in enumerate(self.numbers) if number is not None]

    def about(self, call: int, name: str) -> str:
        number = self.numbers[call]
        assert number is not None
        return choice_name(number, name)

    def ask(self, name: str, pool: Sequence[T], wanted: bool) -> T | None:
        """The given answer, or else one of `pool` if one is `wanted`. The pool lists the simplest first."""
        answer: T | None = None
        if name in self.choices.given:
            given = repr(self.choices.given[name])
            answer = next((option for option in pool if repr(option) == given), None)
        elif wanted and pool:
            answer = self.choices.one_of(pool)
        if answer is not None:
            self.choices.made[name] = Choice("context", answer, (None, *pool))
        return answer

    def flag(self, name: str, wanted: bool) -> bool:
        return bool(self.ask(name, (True,), wanted))

    def call(self, name: str, places: Sequence[int], wanted: bool) -> int | None:
        """The place of one of these calls."""
        number = self.ask(name, [self.numbers[place] for place in places], wanted)
        return None if number is None else self.numbers.index(number)

    def some_call(self, name: str, places: Sequence[int]) -> int:
        """Like `call`, where there must be an answer. It is the first if the given call has been dropped."""
        return self.numbers.index(self.choices.option(name, [self.numbers[place] for place in places]))

    def forget(self, *names: str) -> None:
        """Takes back answers that turned out not to work."""
        for name in names:
            self.choices.made.pop(name, None)
