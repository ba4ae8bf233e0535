"""Any valid factorisation passes, whatever it chose. One that is wrong beside such a choice still fails."""

import math

import pytest
import torch

import difftest
from difftest.core.user_code import loading

pytestmark = pytest.mark.filterwarnings("ignore")
linalg = torch.linalg


def normal(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def judged(kernel, like, *args, **options):
    return difftest.compare(kernel, *args, like=like, search=False, **options)


def signs(count):
    return torch.tensor([-1.0, 1.0, -1.0, -1.0, 1.0, -1.0][:count])


def other_svd(a, full_matrices=True):
    u, s, vh = linalg.svd(a, full_matrices)
    k = s.shape[-1]
    u = torch.cat([u[..., :k] * signs(k), u[..., k:].flip(-1)], -1)
    return u, s, vh * signs(vh.shape[-2])[:, None]


def other_legacy_svd(a):
    u, s, vh = other_svd(a, False)
    return u, s, vh.mH


def other_eigh(a):
    w, v = linalg.eigh(a)
    return w, v * signs(w.shape[-1])


def other_eig(a):
    w, v = linalg.eig(a)
    return w.flip(-1), v.flip(-1) * 1j


def other_qr(a):
    q, r = linalg.qr(a)
    return q * signs(q.shape[-1]), r * signs(q.shape[-1])[:, None]


def other_lu(a):
    """Of equal candidates for a pivot, it takes the last."""
    p, lower, upper = linalg.lu(a.flip(-2))
    return p.flip(-2), lower, upper


def unblocked_ldl(a):
    """No swaps, and blocks of one row, which is enough for a definite matrix."""
    factor = linalg.cholesky(a)
    diagonal = factor.diagonal(0, -2, -1)
    packed = (factor / diagonal[..., None, :]).tril(-1) + diagonal.square().diag_embed()
    return packed, torch.arange(1, a.shape[-1] + 1, dtype=torch.int32).expand(a.shape[:-1]).clone()


TALL, SQUARE = normal(2, 5, 3), normal(2, 4, 4)
TIED = torch.tensor([[1.0, 2, 0], [-1, 1, 3], [1, 5, 1]])
DEFINITE = torch.tensor([[1.0, 3, 0], [3, 20, 1], [0, 1, 2]])
OTHERS = {
    "svd": (other_svd, linalg.svd, TALL),
    "svd of rank 1": (other_svd, linalg.svd, torch.ones(4, 3)),
    "legacy complex svd": (other_legacy_svd, torch.svd, normal(4, 3, dtype=torch.complex64)),
    "eigh": (other_eigh, linalg.eigh, SQUARE),
    "eig": (other_eig, linalg.eig, SQUARE),
    "eigvals": (lambda a: (linalg.eigvals(a).flip(-1),), lambda a: (linalg.eigvals(a),), SQUARE),
    "qr": (other_qr, linalg.qr, TALL),
    "lu": (other_lu, linalg.lu, TIED),
    "ldl": (unblocked_ldl, linalg.ldl_factor, DEFINITE),
}


def spoilt(function, position, change):
    def kernel(*args):
        results = list(function(*args))
        results[position] = change(results[position].clone())
        return tuple(results)

    return kernel


def nudged(tensor):
    tensor[(0,) * tensor.dim()] += 0.01 if tensor.is_floating_point() or tensor.is_complex() else 1
    return tensor


@pytest.mark.parametrize("name", OTHERS)
def test_another_valid_factorisation_passes_and_one_wrong_element_of_any_factor_fails(name):
    kernel, like, a = OTHERS[name]
    assert not all(map(torch.allclose, kernel(a), like(a)))
    verdict = judged(kernel, like, a)
    assert (verdict.status, verdict.excused) == ("pass", 0), verdict
    for position in range(len(like(a))):
        verdict = judged(spoilt(kernel, position, nudged), like, a)
        assert (verdict.status, verdict.evidence.question) == ("fail", "factors"), (position, verdict)


def ascending_svd(a):
    u, s, vh = linalg.svd(a)
    return u.flip(-1), s.flip(-1), vh.flip(-2)


def lu_without_pivots(a):
    packed = a.clone()
    for k in range(len(a)):
        packed[k + 1 :, k] /= packed[k, k]
        packed[k + 1 :, k + 1 :] -= packed[k + 1 :, k, None] * packed[k, k + 1 :]
    return torch.eye(len(a)), packed.tril(-1) + torch.eye(len(a)), packed.triu()


@pytest.mark.parametrize(
    ("kernel", "like", "a", "said"),
    [
        (ascending_svd, linalg.svd, SQUARE, "out of order"),
        (lambda a: (linalg.qr(a).Q * 2, linalg.qr(a).R / 2), linalg.qr, TALL, "Q is not orthonormal"),
        (lambda a: (torch.eye(3), a.clone()), linalg.qr, TIED, "R is not upper triangular"),
        (lu_without_pivots, linalg.lu, DEFINITE, "a pivot is not the largest"),
        (spoilt(linalg.lu_factor, 1, lambda p: p - 1), linalg.lu_factor, TIED, "counting from 1"),
        (spoilt(torch.geqrf, 1, nudged), torch.geqrf, TALL, "not orthonormal"),
        (lambda a: linalg.eigvals(a)[[0, 0, 2]], linalg.eigvals, DEFINITE, "trace"),
    ],
)
def test_factors_of_the_wrong_structure_fail_and_the_message_says_how(kernel, like, a, said):
    verdict = judged(kernel, like, a)
    assert verdict.status == "fail"
    assert said in verdict.message


def test_a_matrix_without_elements_may_have_any_basis():
    def kernel(factor):
        return spoilt(linalg.svd, 2, lambda vh: vh * factor)

    assert judged(kernel(-1), linalg.svd, torch.ones(3, 0, 2)).status == "pass"
    assert judged(kernel(2), linalg.svd, torch.ones(3, 0, 2)).status == "fail"


def test_a_matrix_with_a_nan_excuses_only_itself():
    a = normal(3, 4, 4)
    a[2, 1, 1] = math.nan
    assert judged(other_qr, linalg.qr, a).status == "pass"
    assert judged(spoilt(other_qr, 0, nudged), linalg.qr, a).status == "fail"


def test_a_coarser_precision_can_be_allowed():
    rough = spoilt(linalg.qr, 0, lambda q: q.bfloat16().float())
    assert judged(rough, linalg.qr, TALL).status == "fail"
    assert judged(rough, linalg.qr, TALL, precision="bfloat16").status == "pass"
    assert judged(rough, linalg.qr, TALL, rtol=0.05).status == "pass"


def with_gradient_times(function, factor):
    return lambda a: function(a * factor - (a * factor - a).detach() if factor != 1 else a)


@pytest.mark.parametrize(
    ("kernel", "like", "a"),
    [
        (lambda a: other_svd(a, False), lambda a: linalg.svd(a, False), TALL),
        (other_eigh, linalg.eigh, SQUARE),
        (other_qr, linalg.qr, TALL),
        (other_lu, linalg.lu, TIED),
    ],
    ids=["svd", "eigh", "qr", "lu"],
)
def test_a_gradient_is_judged_for_the_kernels_own_choices(kernel, like, a):
    a = a.clone().requires_grad_()
    verdict = judged(kernel, like, a)
    assert (verdict.status, verdict.excused) == ("pass", 0), verdict
    assert judged(with_gradient_times(kernel, 1.05), like, a).kind == "gradient"


class TestChoicesThatAreUsed:
    @staticmethod
    def program(svd, error=0.0):
        def run(a):
            u, s, vh = svd(a * 2, False)
            return (u * s.sqrt()[..., None, :] @ vh) + error, u.abs(), u[..., 0] * 3

        return run

    def test_what_depends_on_a_sign_is_not_accused_and_what_does_not_is_judged(self):
        like = self.program(linalg.svd)
        verdict = judged(self.program(other_svd), like, TALL)
        assert verdict.status == "pass"
        assert 0 < verdict.excused < 0.2
        assert judged(self.program(other_svd, 1e-3), like, TALL).status == "fail"

    def test_the_returned_factors_of_a_computed_matrix_are_judged_given_their_signs(self):
        verdict = judged(lambda a: other_qr(a.sin()), lambda a: linalg.qr(a.sin()), TALL)
        assert (verdict.status, verdict.excused) == ("pass", 0)
        wrong = spoilt(lambda a: other_qr(a.sin()), 0, torch.neg)
        assert judged(wrong, lambda a: linalg.qr(a.sin()), TALL).status == "fail"


@pytest.mark.exhaustive
def test_a_reproducer_tests_the_condition_and_so_passes_once_any_valid_factors_are_returned(tmp_path, run_alone):
    kernels = tmp_path / "my_qr.py"
    source = "import torch\n\ndef qr(a, mode):\n    q, r = torch.linalg.qr(a, mode)\n    return -q, {}\n"
    kernels.write_text(source.format("r"))
    kernel = loading.Location.parse(f"{kernels}:qr").load()
    with pytest.raises(difftest.Mismatch, match="Q @ R is not the matrix"):
        difftest.check(kernel, like=linalg.qr, dtypes="float32", gradients=False, seed=0, out=tmp_path / "out")
    (script,) = tmp_path.rglob("repro.py")
    assert "AssertionError: ('Q @ R is not the matrix'" in run_alone(script).stderr
    kernels.write_text(source.format("-r"))
    script.write_text(script.read_text().replace("return -q, r", "return -q, -r"))
    assert run_alone(script).returncode == 0
