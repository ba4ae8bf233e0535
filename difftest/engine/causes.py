"""When two reduced findings have one cause, though neither meets the other's triggers."""

import re
from collections.abc import Callable, Sequence

from difftest.core.finding import Finding, kin, static
from difftest.core.triggers import Features
from difftest.core.verdict import same_kind
from difftest.semantics import features, relatives

# Two errors are one if no more than this many words differ, in a message of at least so many.
_OTHER_WORDS, _FEWEST_WORDS = 2, 8
_NARROW = {"float16", "bfloat16"}
_EMPTY = ("an empty input",)


def shared(a: Finding, b: Finding) -> bool:
    """Whether they go wrong in one way, at one site or in relatives, whatever their operators."""
    if static(a.backend) != static(b.backend) or a.triggers is None or b.triggers is None:
        return False
    at_one_site = bool(a.site) and a.site == b.site
    if not (at_one_site or _in_relatives(a, b)):
        return False
    if "error" in (a.kind, b.kind):
        return a.kind == b.kind and _same_words(a, b)
    if at_one_site:
        return same_kind(a.kind, b.kind) and _needs(a.features) == _needs(b.features)
    return _same_way(a, b) and _needs(a.features) == _needs(b.features)


def variants(a: Finding, b: Finding) -> bool:
    """Whether they are one formula's wrong numbers, which other magnitudes or lengths show as well."""
    if not (_one_layer(a, b) and a.site == b.site and a.resembles(b.backend, b.stem, b.verdict)):
        return False
    if not same_kind(a.kind, "value") or _needs(a.features, _EMPTY) != _needs(b.features, _EMPTY):
        return False
    if _far_apart(a, b) or _far_apart(b, a):
        return False
    if _only_in_16_bits(a) and _only_in_16_bits(b):
        return True
    # Arguments and layouts choose the code that runs, so those must not tell the two apart.
    return _needs_values(a) and _needs_values(b) and _meets(a, b, _chooses_code) and _meets(b, a, _chooses_code)


def _far_apart(a: Finding, b: Finding) -> bool:
    """A NaN and finite values. Infinity is near both: the largest magnitude, and one step from a NaN."""
    return bool(a.features.get("a NaN")) and not b.features.get("a NaN or infinity")


def _one_layer(a: Finding, b: Finding) -> bool:
    """A backend that names no layer, as a user's kernels, gives no sign that two failures share any code."""
    return a.blame == b.blame and (bool(a.blame) or a.backend == "eager")


def _in_relatives(a: Finding, b: Finding) -> bool:
    if len(a.ops) > 1 or not _one_layer(a, b) or relatives.head(a.stem) != relatives.head(b.stem):
        return False
    if a.kind == "error":
        return a.features.get("an input of rank 0") == b.features.get("an input of rank 0") or _meets(a, b)
    other_form = kin(a.stem) != kin(b.stem) or a.kind != b.kind
    return other_form and (_meets(a, b) or _meets(b, a))


def _same_way(a: Finding, b: Finding) -> bool:
    """A forward operator's wrong gradient is its backward operator's wrong value."""
    kinds = ["value" if one.kind == "gradient" else one.kind for one in (a, b)]
    return same_kind(*kinds) and len({one.kind == "gradient" or "_backward" in one.stem for one in (a, b)}) == 1


def _meets(one: Finding, other: Finding, among: Callable[[str], bool] = lambda name: name != "requires_grad") -> bool:
    """Whether one's case meets the other's triggers."""
    return all(trigger.holds(one.features) for trigger in other.triggers or () if among(trigger.feature))


def _chooses_code(feature: str) -> bool:
    return feature.startswith("argument") or feature.endswith("layout") or feature == "mixed dtypes"


def _needs_values(finding: Finding) -> bool:
    return any(trigger.feature in features.VALUE_FEATURES for trigger in finding.triggers or ())


def _only_in_16_bits(finding: Finding) -> bool:
    listed = (one for one in finding.triggers or () if (one.feature, one.test) == ("dtype", "in"))
    return any(_NARROW.issuperset(trigger.values) for trigger in listed)


def _same_words(a: Finding, b: Finding) -> bool:
    names = {word for one in (a, b) for word in re.split(r"[\W_]+", one.stem)}
    ours, theirs = (set(str(one.verdict.evidence.actual).split()) - names for one in (a, b))
    differing = max(len(ours - theirs), len(theirs - ours))
    return not differing or (differing <= _OTHER_WORDS and min(len(ours), len(theirs)) >= _FEWEST_WORDS)


def _needs(found: Features, among: Sequence[str] = ("a NaN", "an infinity", *_EMPTY)) -> tuple[object, ...]:
    """What reducing would have taken away if it could."""
    group = next((name for name in ("float8", "float", "complex") if name in str(found["dtype"])), "exact")
    return group, *(bool(found.get(name)) for name in among)
