import pytest

from difftest.strategies import missing


def test_an_operator_is_missing_only_if_no_form_has_a_rule():
    stems = missing.stems()
    assert "sparse_sampled_addmm" in stems
    assert not {"add", "zero", "resize", "cauchy", "_fused_adam"} & set(stems)


@pytest.mark.parametrize(
    ("stem", "reason"),
    [
        ("poisson", missing.NO_RULE),
        ("__lshift__", missing.BORROWED),
        ("_standard_gamma", missing.INTERNAL),
        ("swapaxes", missing.COMPOSITE),
        ("multi_margin_loss_backward", missing.BACKWARD),
        ("sparse_sampled_addmm", missing.NOT_DENSE),
        ("is_same_size", missing.NO_TENSOR),
        ("broadcast_shapes", missing.SCRIPT),
    ],
)
def test_the_reason(stem, reason):
    assert missing.reason(stem) == reason
