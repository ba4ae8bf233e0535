"""Remembers which calls a backend refuses, so that few builds are spent on them."""

from collections import Counter

from difftest.core.case import Case
from difftest.core.verdict import Verdict

# After this many refusals and no success, only one in `_RETRY_EVERY` such calls is built.
_REFUSALS_BELIEVED = 3
_RETRY_EVERY = 8
_Key = tuple[object, ...]


class Support:
    """A batch runner's record, by operator and dtypes."""

    def __init__(self) -> None:
        self._refusals: Counter[_Key] = Counter()
        self._reasons: dict[_Key, Verdict] = {}
        self._taken: set[_Key] = set()

    def note_taken(self, case: Case) -> None:
        self._taken.add(_key(case))

    def note_refused(self, case: Case, reason: Verdict) -> None:
        self._refusals[_key(case)] += 1
        self._reasons[_key(case)] = reason

    def refuses(self, case: Case) -> bool:
        """Whether such a call has been refused before, and never taken."""
        return _key(case) in self._reasons and _key(case) not in self._taken

    def presumed_refusal(self, case: Case) -> Verdict | None:
        """The verdict to give the case without building it, if any."""
        key = _key(case)
        if key in self._taken or self._refusals[key] < _REFUSALS_BELIEVED:
            return None
        self._refusals[key] += 1
        return self._reasons[key] if self._refusals[key] % _RETRY_EVERY else None


def _key(case: Case) -> _Key:
    return case.transform and case.transform.name, *case.ops, *(item.dtype for item in case.inputs)
