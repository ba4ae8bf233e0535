"""The settings of `torch.compile` that programs are built under, and the sets in which they are switched on."""

from collections.abc import Iterable
from typing import Any, NamedTuple

INDUCTOR, AUTOGRAD = "torch._inductor.config", "torch._functorch.config"
FREEZING = "freezing"


class Setting(NamedTuple):
    """One assignment in a config module. Dicts that several settings assign to one key are joined."""

    module: str
    key: str
    value: Any


def _flags(names: str, module: str = INDUCTOR) -> dict[str, Setting]:
    return {name: Setting(module, name, True) for name in names.split()}


def _passes(key: str, names: str) -> dict[str, Setting]:
    return {name: Setting(INDUCTOR, key, {name: {}}) for name in names.split()}


def _budget(share: float) -> dict[str, Setting]:
    return {f"activation_memory_budget={share}": Setting(AUTOGRAD, "activation_memory_budget", share)}


_FROZEN = _flags(FREEZING)
_FOLDED = _flags("enable_linear_binary_folding cpp.enable_concat_linear")
_AUTOTUNED = _flags("max_autotune")
# Settings that trade accuracy for speed, such as `use_fast_math`, are left out: they differ from eager on purpose.
_OPTIONAL = {
    **_flags("""
        efficient_conv_bn_eval_fx_passes permute_fusion aggressive_fusion force_pointwise_cat
        force_layout_optimization memory_planning expand_dimension_for_pointwise_nodes combo_kernels
    """),
    **_passes(
        "pre_grad_fusion_options",
        """
        normalization_pass remove_split_with_size_one_pass merge_getitem_cat_pass merge_stack_tahn_unbind_pass
        merge_splits_pass mutate_cat_pass split_cat_pass unbind_stack_pass split_cat_to_slices_pass
        unbind_cat_to_view_pass split_stack_to_cats_pass unbind_stack_to_slices_pass
        move_reshape_out_of_split_stack_pass einsum_to_pointwise_pass batch_linear batch_linear_lhs batch_layernorm
        batch_tanh batch_sigmoid batch_relu
        """,
    ),
    **_passes(
        "post_grad_fusion_options",
        """
        normalization_aten_pass unbind_stack_aten_pass split_cat_aten_pass select_cat_aten_pass
        move_view_after_cat_aten_pass decompose_mm_pass batch_linear_post_grad batch_aten_add batch_aten_mul
        """,
    ),
}
_RECOMPUTING = _flags("aggressive_recomputation recompute_views", AUTOGRAD)
SETTINGS = _FROZEN | _FOLDED | _AUTOTUNED | _OPTIONAL | _budget(0.0) | _budget(0.5) | _RECOMPUTING

# Only programs with equal settings share a build, so settings are drawn in a few sets. The reducer takes sets apart.
FROZEN = (*_FROZEN, *_FOLDED)
ONLY_FROZEN = tuple(_FROZEN)  # folding leaves oneDNN no bias to fuse
AUTOTUNED = (*_FROZEN, *_AUTOTUNED)
ONLY_AUTOTUNED = tuple(_AUTOTUNED)  # freezing hands products to oneDNN first
OPTIONAL = tuple(_OPTIONAL)
# Without the passes that run first, and would leave the later ones no split or unbind to rewrite.
LATER_PASSES = tuple(
    name for name in OPTIONAL if name not in ("merge_getitem_cat_pass", "split_cat_pass", "unbind_stack_pass")
)
LEAST_MEMORY = tuple(_budget(0.0))
LESS_MEMORY = (*_budget(0.5), *_RECOMPUTING)


def assignments(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """For each config module, the values that these settings give its keys."""
    found: dict[str, dict[str, Any]] = {}
    for module, key, value in (SETTINGS[name] for name in names):
        values = found.setdefault(module, {})
        values[key] = values.get(key, {}) | value if isinstance(value, dict) else value
    return found
