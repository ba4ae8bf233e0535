"""Triggers: what a check must be like for one cause to make it fail."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

# What a check is like. Stored findings name features, so a feature never changes its name or meaning.
Features = Mapping[str, str | bool | float]
_WORDS = {"broadcasting": "inputs of different sizes", "argument dtype": "the dtype argument"}
_MOST_DTYPES = 5  # where more than these fail, it is shorter and safer to name those that pass


@dataclass(frozen=True, slots=True)
class Trigger:
    feature: str
    test: str  # "in", "not in", ">=" or "<="
    values: tuple[str | bool | float, ...]

    def holds(self, features: Features) -> bool:
        """A feature that the check lacks, as another overload's argument, does not count against it."""
        value, bound = features.get(self.feature), self.values[0]
        if value is None:
            return True
        if self.test in ("in", "not in"):
            return (value in self.values) == (self.test == "in")
        return float(value) >= float(bound) if self.test == ">=" else float(value) <= float(bound)

    def __str__(self) -> str:
        first, name = self.values[0], _WORDS.get(self.feature, self.feature.removeprefix("argument "))
        if isinstance(first, bool):
            return name if first == (self.test == "in") else f"no {name.removeprefix('an ').removeprefix('a ')}"
        if self.test in (">=", "<="):
            return f"{name} {first:.3g} or {'more' if self.test == '>=' else 'less'}"
        listed = " or ".join(map(str, self.values))
        if self.feature == "dtype" and self.test == "in":
            return f"{listed} only"
        return f"{name} {'is' if self.test == 'in' else 'is not'} {listed}"


def describe(triggers: Sequence[Trigger]) -> str:
    return "; ".join(map(str, triggers)) or "every call that was tried"


def learn(failing: Sequence[Features], passing: Iterable[Features]) -> tuple[Trigger, ...]:
    """The few triggers that all of `failing` meet, and that explain as many passes as they can.

    `passing` are neighbours of `failing[-1]`, the nearest first, since the explanation of those is the surest.
    Where several features would do, the one that `Features` lists first is taken.
    """
    found: dict[tuple[str, str], Trigger] = {}
    for features in passing:
        if not all(trigger.holds(features) for trigger in found.values()):
            continue
        for name in features:
            trigger = _separating(name, features[name], [one[name] for one in failing if name in one])
            if trigger is not None:
                earlier = found.get((name, trigger.test))
                if earlier is not None and trigger.test == "not in":
                    trigger = Trigger(name, "not in", (*earlier.values, *trigger.values))
                found[name, trigger.test] = trigger
                break
    return tuple(found.values())


def join(ours: Sequence[Trigger], theirs: Sequence[Trigger]) -> tuple[Trigger, ...]:
    """The most that both say: whatever meets either meets these."""
    found = []
    for a, b in itertools.product(ours, theirs):
        if (a.feature, a.test) != (b.feature, b.test):
            continue
        if a.test in (">=", "<="):
            values = [(min if a.test == ">=" else max)(a.values[0], b.values[0], key=float)]
        elif a.test == "in" and not isinstance(a.values[0], bool):
            values = [*dict.fromkeys((*a.values, *b.values))]
        else:
            values = [value for value in a.values if value in b.values]
        found += [Trigger(a.feature, a.test, tuple(values))] if values else []
    return tuple(found)


def _separating(name: str, passed: str | bool | float, failed: Sequence[str | bool | float]) -> Trigger | None:
    if not failed or passed in failed:
        return None
    if isinstance(passed, bool) or (name == "dtype" and len(set(failed)) <= _MOST_DTYPES):
        return Trigger(name, "in", tuple(dict.fromkeys(failed)))
    if isinstance(passed, str):
        return Trigger(name, "not in", (passed,))
    least, most = min(map(float, failed)), max(map(float, failed))
    return Trigger(name, ">=", (least,)) if passed < least else Trigger(name, "<=", (most,)) if passed > most else None
