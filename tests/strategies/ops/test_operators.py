"""What must hold for the rule of every operator."""

import functools
import itertools
import random
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import torch

from difftest import corpus
from difftest.core import dtypes
from difftest.core.case import InputRef
from difftest.core.runtime import internals, tensors
from difftest.core.text import literals
from difftest.semantics import operators, validity
from difftest.strategies import arguments, examples, rules
from difftest.strategies.choices import Choices, Rejected
from difftest.strategies.draw import Scope
from difftest.strategies.tensor import values

pytestmark = pytest.mark.filterwarnings("ignore")

UNSHIPPED_CALLS = Path(__file__).with_name("unshipped_calls.txt")
DRAWS = 10  # for each operator
MOST_INVALID = 0.02
MOST_INVALID_FOR_ONE = 0.10
DRAWS_TO_VARY = 300
GPU_ONLY = ("aten._cudnn", "aten.cudnn")
# Arguments that one operator's rule never varies, and why, by the operator's stem and the argument's name.
CONSTANT = {
    ("_cudnn_rnn", "dropout"): "random numbers inside a result leave nothing to compare",
    ("_cudnn_rnn", "dropout_state"): "only for dropout",
    ("_cudnn_rnn", "weight_buf"): "cuDNN's own packing of the weights, which eager makes when it is unset",
    ("_cudnn_rnn_backward", "dropout"): "random numbers inside a result leave nothing to compare",
    ("_cudnn_rnn_backward", "dropout_state"): "only for dropout",
    ("_cudnn_rnn_backward", "train"): "cuDNN has a backward only in training",
    ("_embedding_bag_per_sample_weights_backward", "mode"): "only the sum takes weights",
    ("_log_softmax", "half_to_float"): "eager takes True only on CUDA, so there would be no reference",
    ("_native_batch_norm_legit", "training"): "without running statistics there is only training",
    ("_softmax", "half_to_float"): "eager takes True only on CUDA, so there would be no reference",
    ("_unique2", "sorted"): "unsorted, the values may come in any order",
    ("unique_dim", "sorted"): "unsorted, the values may come in any order",
    ("hash_tensor", "mode"): "torch has only one",
    ("segment_reduce", "indices"): "torch refuses any",
    **{(stem, "driver"): "only CUDA takes one" for stem in ("linalg_svd", "linalg_svdvals")},
    **{
        (stem, "pivot"): "only CUDA factorises without pivots, so there would be no reference"
        for stem in ("linalg_lu", "linalg_lu_factor", "linalg_lu_factor_ex", "_lu_with_info")
    },
    ("_grouped_mm", "bias"): "torch refuses any",
    **{("_scaled_mm_v2", name): "only for scales by block" for name in ("swizzle_a", "swizzle_b")},
    ("_scaled_mm_v2", "contraction_dim"): "torch takes only the usual one",
    ("gather", "sparse_grad"): "changes only the layout of the gradient, and cases hold strided tensors",
    ("scaled_dot_product_attention", "dropout_p"): "random numbers inside a result leave nothing to compare",
}


def build(op, choices, recorded=None):
    return rules.apply(op, choices, Scope(), rules.accepted_dtypes(op), recorded)


def draws(op, count, starts=()):
    """Each case with its choices, or None where the rule rejected them."""
    rng = random.Random(op)
    for _ in range(count):
        choices = Choices(rng.randrange)
        record = rng.choice(starts) if starts else None
        try:
            yield build(op, choices, record and operators.bind(op, record.args, dict(record.kwargs))), choices
        except Rejected:
            yield None, choices


def fill(case, seed):
    return values.fill(case, values.Recipe(values.POOL[seed % len(values.POOL)], seed))


def run(case, filled, guarded=False):
    return operators.execute(case, tensors.place(case.inputs, filled, guarded=guarded).tensors, tensors.CPU)


def why_invalid(case, seed):
    if case is None:
        return "rejected"
    filled = fill(case, seed)
    try:
        if not validity.traps(case, filled):
            run(case, filled)
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        return str(error)[:120]
    return None


def assert_mostly_valid(cases, ops):
    """`cases(op, count)` gives cases. An operator that fails once is measured again, on more of them."""
    seeds, invalid, too_often = itertools.count(), 0, {}
    ops = [op for op in ops if not op.startswith(GPU_ONLY)]

    def errors(op, count):
        return Counter(filter(None, (why_invalid(case, next(seeds)) for case in cases(op, count))))

    for op in ops:
        found = errors(op, DRAWS).total()
        invalid += found
        if found and (again := errors(op, 100)).total() > 100 * MOST_INVALID_FOR_ONE:
            too_often[op] = again.most_common(2)
    assert not too_often
    assert invalid <= MOST_INVALID * len(ops) * DRAWS


@functools.cache
def records():
    """The records of each operator that has both records and a rule."""
    found = corpus.load().plus(corpus.load([UNSHIPPED_CALLS]))
    return {op: found.records(op) for op in found.operators if op in rules.table()}


def test_the_operators_that_models_call_have_rules():
    shipped = corpus.load()
    common = {op for op in shipped.operators if len(shipped.models_of(op)) >= 12}
    without = {"lift_fresh", "to", "_scaled_dot_product_flash_attention_for_cpu"}
    missing = (common | set(corpus.load([UNSHIPPED_CALLS]).operators)) - set(rules.table())
    assert {operators.stem(op).removesuffix("_backward") for op in missing} <= without


def test_every_core_operator_has_a_rule():
    names = [name for name in internals.operator_names() if name.startswith("aten.") and operators.exists(name)]
    core = {name for name in names if torch.Tag.core in operators.resolve(name).tags}
    assert len(core) > 150
    assert core - set(rules.table()) == set()


def test_eager_accepts_what_is_drawn():
    assert_mostly_valid(lambda op, count: (case for case, _ in draws(op, count)), rules.table())


def test_eager_accepts_what_is_drawn_from_records():
    def cases(op, count):
        return (case for case, _ in draws(op, count, records()[op]))

    assert_mostly_valid(cases, records())


def edited(choices, rng):
    """The answers with a few changed, as the reducer and dynamic steps change them."""
    answers = choices.answers()
    for name in rng.sample(sorted(answers), min(len(answers), 3)):
        choice = choices.made[name]
        if choice.kind == "size":
            answers[name] = rng.randrange(4)
        elif choice.kind == "shape":
            answers[name] = tuple(rng.choice((0, 1, 2, size, size)) for size in choice.value[rng.randrange(2) :])
        elif choice.kind == "layout":
            del answers[name]
        else:
            answers[name] = rng.choice(choice.domain)
    return answers


def test_eager_accepts_edited_answers():
    def cases(op, count):
        rng = random.Random(op)
        for _, choices in draws(op, count):
            try:
                yield build(op, Choices(given=edited(choices, rng)))
            except Rejected:
                yield None

    assert_mostly_valid(cases, rules.table())


def test_a_replay_gives_the_same_case():
    for op in rules.table():
        for case, choices in draws(op, DRAWS):
            assert case is None or build(op, Choices(given=choices.answers())) == case


def test_a_replay_needs_no_record():
    for op in records():
        for case, choices in draws(op, DRAWS, records()[op]):
            assert case is None or build(op, Choices(given=choices.answers())) == case


def test_repairs_leave_valid_values_alone():
    seeds = itertools.count()
    for op in rules.table():
        if operators.stem(op) in validity.REPAIRS:
            for case in filter(None, (case for case, _ in draws(op, DRAWS))):
                once = fill(case, next(seeds))
                assert all(map(tensors.same_bits, once, validity.conform(case, once))), case


def unvaried(op):
    """The arguments that keep one value, or that are optional and never both set and unset."""
    seen = defaultdict(set)
    left = {
        item.name
        for item in operators.parameters(op)
        if item.name not in arguments.FIXED and (operators.stem(op), item.name) not in CONSTANT
    }
    optional = {p.name for p in operators.parameters(op) if p.type.startswith("Optional[") and p.default is None}
    for case in filter(None, (case for case, _ in draws(op, DRAWS_TO_VARY))):

        def describe(leaf, case=case):
            return case.inputs[leaf.index] if isinstance(leaf, InputRef) else leaf

        for name, value in operators.named_arguments(case.calls[0]).items():
            seen[name].add(repr(literals.map_leaves(describe, value)))
        left = {name for name in left if len(seen[name]) < 2 or (name in optional and "None" not in seen[name])}
        if not left:
            break
    return sorted(left)


def test_every_argument_varies_or_has_a_reason():
    assert {op: names for op in rules.table() if (names := unvaried(op))} == {}


def test_every_reason_is_for_an_argument_that_exists():
    existing = {(operators.stem(op), item.name) for op in rules.table() for item in operators.parameters(op)}
    # Older versions of torch lack some operators altogether.
    stems = {stem for stem, _ in existing}
    assert {key for key in CONSTANT if key[0] in stems} - existing == set()


@pytest.mark.parametrize(
    ("op", "source"),
    [
        ("aten.scatter.src", "src"),
        ("aten.index_copy.default", "source"),
        ("aten.index_put.default", "values"),
    ],
)
def test_no_two_elements_are_written_to_one_place(op, source):
    """Overwriting zeros with ones gives what adding them gives only if no place is written twice."""
    adding = {
        "src": torch.scatter_add,
        "source": torch.index_add,
        "values": lambda *args: torch.ops.aten.index_put(*args[:3], True),
    }[source]
    for seed, (case, _) in enumerate(draws(op, 150)):
        named = operators.named_arguments(case.calls[0])
        if named.get("accumulate") or case.inputs[named[source].index].elements == 1:
            continue
        filled = list(fill(case, seed))
        filled[named["self"].index] = torch.zeros(filled[named["self"].index].shape)
        filled[named[source].index] = torch.ones(filled[named[source].index].shape)
        args, _ = operators.arguments(case.calls[0], filled, [], tensors.CPU)
        assert (adding(*args) <= 1).all(), case


@pytest.mark.parametrize("op", ["aten.as_strided.default", "aten.as_strided_.default", "aten.resize_.default"])
def test_restriding_reads_only_the_elements_of_the_input(op):
    for case, _ in draws(op, 150):
        if case.inputs[0].dtype in dtypes.FLOATS:
            assert not run(case, values.fill(case, values.Recipe()), guarded=True).isnan().any(), case


@pytest.mark.parametrize(
    ("shape", "dim", "trapped"),
    [((3, 600, 2), (0, 1), True), ((3, 600, 2), (1,), False), ((3, 600), (0, -1), False), ((3, 9, 2), (0, 1), False)],
)
def test_a_transform_that_may_spoil_the_heap_runs_only_in_a_sandbox(shape, dim, trapped):
    case, filled = examples.case_of("aten.fft_fftn.default", (torch.ones(shape, dtype=torch.cfloat), None, dim), {})
    assert (validity.set_aside(case, filled, may_crash=False) is not None) == trapped
    assert validity.set_aside(case, filled, may_crash=True) is None


@pytest.mark.parametrize(("batch", "trapped"), [(1, False), (2, True)])
def test_ldl_factors_that_are_broadcast_run_only_in_a_sandbox(batch, trapped):
    args = torch.ones(1, 1, 1), torch.ones(1, 1).int(), torch.ones(batch, 1, 1)
    case, filled = examples.case_of("aten.linalg_ldl_solve.default", args, {})
    assert (validity.set_aside(case, filled, may_crash=False) is not None) == trapped
