"""The budget of a solve follows its matrix's condition, and only a matrix that has no one result is excused."""

import math
import random

import pytest
import torch

import difftest
from difftest.core.runtime import tensors
from difftest.semantics import baseline, declarations, operators, validity
from difftest.semantics.matrices import conditions
from difftest.strategies import examples, rules
from difftest.strategies.choices import Choices
from difftest.strategies.draw import Scope
from difftest.strategies.tensor import values

pytestmark = pytest.mark.filterwarnings("ignore")
linalg = torch.linalg


def normal(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def with_singular_values(*given):
    left, right = (linalg.qr(normal(len(given), len(given), seed=seed).double()).Q for seed in (1, 2))
    return (left * torch.tensor(given) @ right).float()


def status(kernel, like, *args):
    return difftest.compare(kernel, *args, like=like, search=False).status


def with_element(function, at, change):
    def kernel(*args):
        result = function(*args).clone()
        result[at] = change(result[at])
        return result

    return kernel


def inverse_by_qr(a):
    q, r = linalg.qr(a)
    return linalg.solve_triangular(r, q.mT, upper=True)


def test_an_error_that_an_ill_conditioned_matrix_explains_fails_on_a_well_conditioned_one():
    off = with_element(inverse_by_qr, (0, 0), lambda x: x * 1.002)
    assert status(off, linalg.inv, with_singular_values(1, 0.1, 1e-2, 1e-4)) == "pass"
    assert status(off, linalg.inv, with_singular_values(1, 0.9, 0.7, 0.5)) == "fail"


def test_a_zero_of_the_result_may_carry_rounding_unless_it_is_zero_by_structure():
    a = torch.tensor([[1.0, 0, 0], [5, 3, 0], [7, 9, 2]])
    assert inverse_by_qr(a).triu(1).any()
    assert status(inverse_by_qr, linalg.inv, a) == "pass"
    assert status(with_element(linalg.cholesky, (0, 2), lambda x: 1e-7), linalg.cholesky, a @ a.T) == "fail"


def test_a_nearly_singular_matrix_excuses_only_itself():
    a = torch.stack([with_singular_values(1, 1, 1e-9), normal(3, 3), normal(3, 3, seed=1)])
    wild = with_element(linalg.inv, 0, lambda x: x * -1e6)
    assert status(wild, linalg.inv, a) == "pass"
    assert status(with_element(wild, (1, 0, 0), lambda x: x * 1.01), linalg.inv, a) == "fail"


def test_a_singular_value_at_the_cutoff_may_count_or_not():
    def pinv(rtol):
        return lambda a: linalg.pinv(a, rtol=rtol)

    assert status(pinv(0.0101), pinv(0.01), with_singular_values(1, 0.5, 0.01)) != "fail"
    assert status(pinv(0.0099), pinv(0.01), with_singular_values(1, 0.5, 0.01)) != "fail"
    assert status(pinv(0.02), pinv(0.01), with_singular_values(1, 0.5, 0.015)) == "fail"


def test_a_pseudoinverse_need_not_make_use_of_its_matrix_being_hermitian():
    q = linalg.qr(normal(4, 4, dtype=torch.complex128)).Q
    a = conditions.mirrored(q * torch.tensor([1, -0.1, 1e-3, 1e-9]) @ q.mH, False, True)

    def like(a):
        return linalg.pinv(a, hermitian=True)

    assert status(linalg.pinv, like, a) == "pass"
    assert status(with_element(linalg.pinv, (0, 0), lambda x: x * 1.01), like, a) == "fail"


@pytest.mark.parametrize("hermitian", [False, True])
def test_a_singular_value_that_is_only_rounding_may_be_exactly_zero(hermitian):
    def rank(a):
        return torch.ops.aten.linalg_matrix_rank.default(a, 0.0, hermitian)

    singular = torch.tensor([[-0.0005814294, 0.0150655275], [0.0150655275, -0.39036572]])
    a, honest = torch.stack([singular, torch.eye(2), torch.eye(2)]), torch.tensor([1, 2, 2])
    assert status(lambda a: honest.clone(), rank, a) == "pass"
    assert status(lambda a: torch.tensor([1, 1, 2]), rank, a) == "fail"


def test_the_default_cutoff_is_that_of_the_tested_dtype():
    a = torch.diag(torch.tensor([1.0, 2.0, 1e-10])) + normal(3, 3).triu(1) * torch.tensor([1.0, 1.0, 0.0])
    verdict = difftest.compare(linalg.pinv, a, backend="eager")
    assert (verdict.status, verdict.excused) == ("pass", 0)


def test_the_triangle_that_is_not_read_excuses_nothing():
    def solve(a, b):
        return linalg.solve_triangular(a, b, upper=False)

    a, b = normal(3, 3).tril() + torch.full((3, 3), math.nan).triu(1), normal(3, 2)
    assert status(lambda a, b: a.tril().inverse() @ b, solve, a, b) == "pass"
    assert status(lambda a, b: (a * torch.ones(3, 3).tril()).inverse() @ b, solve, a, b) == "fail"


def test_an_indefinite_matrix_has_no_factor_but_must_be_reported():
    a = torch.stack([torch.diag(torch.tensor([1.0, -1.0])), torch.eye(2), torch.eye(2) * 2])

    def kernel(a, reported=True):
        factor, info = linalg.cholesky_ex(a)
        return factor.masked_fill(info[:, None, None] > 0, math.nan), info * reported

    assert status(kernel, linalg.cholesky_ex, a) == "pass"
    assert status(lambda a: kernel(a, False), linalg.cholesky_ex, a) == "fail"


@pytest.mark.parametrize("function", [linalg.det, torch.logdet])
def test_the_gradient_of_a_determinant_is_judged_in_any_layout(function):
    a = normal(4, 4) + 3 * torch.eye(4)
    for laid_out in (a, a.t(), a.repeat(1, 2)[:, :4]):
        verdict = difftest.compare(function, laid_out.detach().requires_grad_(), backend="eager")
        assert (verdict.status, verdict.excused) == ("pass", 0), verdict


def test_a_result_that_is_conjugated_lazily_is_judged_by_its_values():
    def solve(a, b):
        return linalg.solve(a, b, left=False)

    a, b = normal(2, 2, dtype=torch.complex64), normal(3, 2, dtype=torch.complex64)
    assert status(lambda a, b: b @ a.inverse(), solve, a, b) == "pass"
    assert status(lambda a, b: (b @ a.inverse()).conj(), solve, a, b) == "fail"


@pytest.mark.parametrize("hermitian", [False, True])
def test_packed_ldl_factors_multiply_to_their_matrix(hermitian):
    a = conditions.mirrored(normal(5, 7, 7, dtype=torch.complex128), False, hermitian)
    packed, pivots = linalg.ldl_factor(a, hermitian=hermitian)
    assert (pivots < 0).any()
    torch.testing.assert_close(conditions.ldl_product(packed, pivots, hermitian), a)
    assert conditions.ldl_product(packed, pivots * 0, hermitian).isnan().all()


def drawn(op, count):
    answers = {"rows": 6, "is oblong": False, "batch dims": 0}
    case = rules.apply(op, Choices(given=answers), Scope(), [torch.float32])
    return torch.stack([values.fill(case, values.Recipe("ordinary", seed))[0] for seed in range(count)]).double()


def test_matrices_are_drawn_of_many_conditions_ranks_and_symmetries():
    a = drawn("aten.linalg_svd.default", 200)
    assert set(linalg.matrix_rank(a, rtol=1e-6).tolist()) >= {1, 3, 5, 6}
    assert 5 < (a == a.mT).all(-1).all(-1).sum() < 60
    conditioning = linalg.cond(drawn("aten.linalg_inv.default", 200))
    assert conditioning.min() < 3
    assert 2000 < conditioning.max() < 1e5


@pytest.mark.parametrize("op", ["linalg_inv", "linalg_cholesky", "linalg_ldl_solve", "linalg_lu_solve", "ormqr"])
def test_whatever_the_reducer_tries_is_repaired_to_a_valid_call(op):
    op, rng = f"aten.{op}.default", random.Random(0)
    for _ in range(8):
        case = rules.apply(op, Choices(rng.randrange), Scope(), rules.accepted_dtypes(op))
        for number in (0, 1, -3, math.nan):
            fills = (number if item.dtype is not torch.int32 else -7 for item in case.inputs)
            tried = tuple(torch.full(i.sizes, fill, dtype=i.dtype) for i, fill in zip(case.inputs, fills, strict=True))
            valid = validity.conform(case, tried)
            assert operators.execute(case, valid, tensors.CPU).isfinite().all()
            assert all(map(tensors.same_bits, valid, validity.conform(case, valid)))


def test_every_matrix_operator_is_replayed_in_float64():
    ops = [op for op in rules.table() if declarations.of(op).structure]
    assert len(ops) > 50
    for op in ops:
        case = rules.probe(op, torch.float32)
        taken = baseline.take(case, values.fill(case, values.Recipe()), tensors.CPU, None, 0)
        assert (taken.reference.not_widened, taken.opaque) == ([], False), op


def test_a_valid_matrix_is_left_as_it_is():
    case, given = examples.case_of("aten.linalg_inv.default", (with_singular_values(1, 0.1, 1e-3),), {})
    assert torch.equal(validity.conform(case, given)[0], given[0])
