import pytest
import torch

from difftest.semantics import declarations, operators
from difftest.semantics.own_operators import OWN_OPERATORS
from difftest.semantics.properties import Family, Properties

aten = torch.ops.aten


def test_every_declared_operator_exists():
    namespaces = (aten, torch.ops.prims, torch.ops.difftest_ops)
    own = set(map(operators.stem, OWN_OPERATORS))
    forms = {stem: (stem, f"{stem}_") for stem in declarations.DECLARED if stem not in own}
    assert [stem for stem in forms if not any(hasattr(space, f) for space in namespaces for f in forms[stem])] == []


def test_every_form_of_an_operator_has_its_properties():
    forms = (aten.add.Tensor, aten.add_.Scalar, "aten.add.out", "add")
    assert all(declarations.of(form).correctly_rounded for form in forms)
    assert declarations.of("mine.unheard_of.default") == declarations.of(lambda x: x) == Properties()


def test_a_property_cannot_be_declared_twice():
    with pytest.raises(ValueError, match="family is declared twice for clone"):
        declarations._declare("clone", family=Family.SUMMING)


@pytest.mark.parametrize(
    ("op", "dtype", "named", "family"),
    [
        (aten.abs.default, torch.float32, {}, Family.EXACT),
        (aten.abs.default, torch.complex64, {}, Family.POINTWISE),
        (aten.round.decimals, torch.float32, {"decimals": 0}, Family.EXACT),
        (aten.round.decimals, torch.float32, {"decimals": 2}, Family.POINTWISE),
        (aten.index_put.default, torch.float32, {"accumulate": False}, Family.EXACT),
        (aten.index_put.default, torch.float32, {"accumulate": True}, Family.SUMMING),
        (aten.nextafter.default, torch.float32, {}, Family.BITS),
        (aten.erf_.default, torch.float32, {}, Family.POINTWISE),
        (aten.linalg_cross.default, torch.float32, {}, Family.SUMMING),
    ],
    ids=str,
)
def test_the_family_of_a_call(op, dtype, named, family):
    assert declarations.family(op, [dtype], named) is family


def test_a_matrix_products_contracted_argument_is_in_its_schema():
    products = {stem: declared.contracted for stem, declared in declarations.DECLARED.items() if declared.contracted}
    assert "addmm" in products
    for stem, argument in products.items():
        assert argument in [item.name for item in operators.parameters(f"aten.{stem}.default")]
