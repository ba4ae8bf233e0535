import pytest
import torch

from difftest.semantics.bounds import Reference
from difftest.semantics.reference.tape import Tape


@pytest.fixture
def taped():
    """Records `function(*args)`, and gives its reference and the view of its one result."""

    def record(function, *args):
        tape = Tape(torch.device("cpu"))
        with tape.recording(watch_escapes=True):
            result = function(*args)
        view = tape.view(result)
        return Reference(tape, [view]), view

    return record
