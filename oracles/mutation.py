"""Are inputs changed, left alone and aliased as in eager?"""

from difftest.core.verdict import Verdict, fail
from difftest.oracles import accuracy, metadata
from difftest.oracles.base import MAIN, Check, Outcomes
from difftest.semantics.baseline import Subject
from difftest.semantics.unspecified import freedoms


def judge_mutation(check: Check, outcomes: Outcomes) -> Verdict | None:
    outcome, eager, written = outcomes[MAIN], check.baseline.eager, check.baseline.written
    for index, item in enumerate(check.case.inputs):
        if check.clobbered(index):
            continue
        if outcome.reshaped.get(index, item.sizes) != eager.reshaped.get(index, item.sizes):
            got, wanted = (list(run.reshaped.get(index, item.sizes)) for run in (outcome, eager))
            message = f"{item.name} has shape {got} afterwards, expected {wanted}"
            return fail("mutation", message, question="shape", subject="input", position=index)
        overwritten = any(
            check.clobbered(i) for i, other in enumerate(check.case.inputs) if other.storage == item.storage
        )
        if index in outcome.changed and index not in written and not overwritten:
            message = f"it changes {item.name}, which eager leaves as it is"
            return fail("mutation", message, question="equal", subject="input", position=index)
    judged = (index for index in written if index not in eager.reshaped and not check.clobbered(index))
    # A buffer that is all that the call produces holds its result, so a fault there is a wrong value.
    kind = "mutation" if metadata.judged_outputs(check) else ""
    return accuracy.weigh(check, outcome, (Subject("input", index) for index in judged), kind)


def judge_aliasing(check: Check, outcomes: Outcomes) -> Verdict | None:
    outcome, eager, inputs = outcomes[MAIN], check.baseline.eager, check.case.inputs
    if freedoms.view_or_copy(check.case):
        return None
    for index in metadata.judged_outputs(check):
        ours, theirs, label = outcome.aliases[index], eager.aliases[index], check.output_label(index)
        if ours != theirs and not (ours is not None and check.clobbered(ours)):
            position = ours if ours is not None else theirs
            assert position is not None
            name = inputs[position].name
            message = f"{label} shares memory with {name}, and in eager it is a new tensor"
            if ours is None:
                message = f"{label} is a new tensor, and in eager it shares memory with {name}"
            return fail("alias", message, question="alias", position=index, element=(position,))
        twin = outcome.twins[index]
        if twin != index and eager.twins[index] == index and twin in metadata.judged_outputs(check):
            message = f"outputs {twin} and {index} are the same memory, and in eager they are not"
            return fail("alias", message, question="twins", position=index, element=(twin,))
    return None
