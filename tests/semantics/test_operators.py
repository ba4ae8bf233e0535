import pytest

from difftest.core.errors import UsageError
from difftest.semantics import operators, relatives


@pytest.mark.parametrize(
    ("name", "stem", "in_place"),
    [
        ("aten.add.Tensor", "add", False),
        ("aten.add_.Scalar", "add", True),
        ("aten.__lshift__.Tensor", "__lshift__", False),
        ("my_function_", "my_function_", False),
    ],
)
def test_the_forms_of_an_operator_share_a_stem(name, stem, in_place):
    assert (operators.stem(name), operators.is_in_place(name)) == (stem, in_place)


def test_only_a_full_name_resolves():
    assert operators.exists("aten.neg.default") and operators.exists("difftest.rotary_embedding.default")
    assert not any(map(operators.exists, ["aten.neg", "aten.neg.nothing", "aten.neg.default.more", ""]))
    with pytest.raises(UsageError, match=r"aten\.neg\.default"):
        operators.resolve("aten.negg.default")


def test_the_functional_form():
    assert operators.functional("aten.add_.Tensor") == operators.functional("aten.add.out") == "aten.add.Tensor"


def test_a_call_leaves_out_defaults_and_binding_restores_them():
    call = operators.make_call("aten.add.Scalar", {"self": 2, "other": 3, "alpha": 1})
    assert call.args == (2, 3)
    assert operators.named_arguments(call) == {"self": 2, "other": 3, "alpha": 1}


def test_mirror_images_and_backwards_are_relatives():
    assert relatives.head("amin") == relatives.head("amax") != relatives.head("argmax")
    assert relatives.head("_softmax_backward_data") == relatives.head("log_softmax")
