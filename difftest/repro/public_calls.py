"""The ways in which people might write an ATen call, such as `F.interpolate(x, ...)` for `upsample_nearest2d`.

They are only proposals. `selection` takes one after it has given eager's very result.
"""

import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from difftest.core.case import Call
from difftest.core.text import literals, public_names
from difftest.core.text.source import Speller
from difftest.semantics import operators

_RESIZE = "x, size={output_size}, scale_factor={scale_factors}"
_ALIGNED = _RESIZE + ", align_corners={align_corners}"
_WINDOW = "{kernel_size}, dilation={dilation}, padding={padding}, stride={stride}"
_TARGETS = "x, {target}, weight={weight}, reduction={reduction}, ignore_index={ignore_index}"
_STATISTICS = "x, {running_mean}, {running_var}, weight={weight}, bias={bias}, momentum={momentum}, eps={eps}"
# For operators whose public function has another name or order of arguments, by a pattern of the name. `x` is the
# first argument, a number in braces is a group of the pattern, and a keyword that has its default is left out.
_FORMS = {
    r"upsample_(nearest)\dd": f"F.interpolate({_RESIZE}, mode='{{0}}')",
    r"_upsample_nearest_exact\dd": f"F.interpolate({_RESIZE}, mode='nearest-exact')",
    r"upsample_(\w*linear|bicubic)\dd": f"F.interpolate({_ALIGNED}, mode='{{0}}')",
    r"_upsample_(\w+)2d_aa": f"F.interpolate({_ALIGNED}, mode='{{0}}', antialias=True)",
    r"reflection_pad\dd": "F.pad(x, {padding}, mode='reflect')",
    r"replication_pad\dd": "F.pad(x, {padding}, mode='replicate')",
    r"constant_pad_nd": "F.pad(x, {pad}, value={value})",
    r"cross_entropy_loss": f"F.cross_entropy({_TARGETS}, label_smoothing={{label_smoothing}})",
    r"nll_loss(?:_nd)?": f"F.nll_loss({_TARGETS})",
    r"grid_sampler(?:_\dd)?": "F.grid_sample(x, {grid}, mode={interpolation_mode}, padding_mode={padding_mode}, "
    "align_corners={align_corners})",
    r"im2col": f"F.unfold(x, {_WINDOW})",
    r"col2im": f"F.fold(x, {{output_size}}, {_WINDOW})",
    r"_(adaptive_avg_pool\dd)": "F.{0}(x, {output_size})",
    r"(adaptive_max_pool\dd)": "F.{0}(x, {output_size}, return_indices=True)",
    r"(max_unpool\dd)": "F.{0}(x, {indices}, 1, output_size={output_size})",
    r"batch_norm": f"F.batch_norm({_STATISTICS}, training={{training}})",
    r"instance_norm": f"F.instance_norm({_STATISTICS}, use_input_stats={{use_input_stats}})",
    r"layer_norm": "F.layer_norm(x, {normalized_shape}, weight={weight}, bias={bias}, eps={eps})",
    r"group_norm": "F.group_norm(x, {num_groups}, weight={weight}, bias={bias}, eps={eps})",
    r"_((?:log_)?softmax)": "torch.{0}(x, {dim})",
    r"(silu|hardswish)_": "F.{0}(x, inplace=True)",
    r"_to_copy": "x.to(copy=True, dtype={dtype})",
    r"_local_scalar_dense": "x.item()",
    r"(mT|mH)": "x.{0}",
}
_WITHOUT_EFFECT = {"cudnn_enable", "cudnn_enabled"}  # public functions read these from a global flag
# Arguments that ATen takes as numbers, and public functions as words.
_WORDS = {
    "reduction": ("none", "mean", "sum"),
    "interpolation_mode": ("bilinear", "nearest", "bicubic"),
    "padding_mode": ("zeros", "border", "reflection"),
}


def spellers(op: str) -> Iterator[Speller]:
    """The proposals for an operator, the most usual first."""
    if not op.startswith("aten."):
        return
    name = op.split(".")[1]
    for pattern, form in _FORMS.items():
        if match := re.fullmatch(pattern, name):
            yield functools.partial(_in_form, form, match.groups())
    if name in ("index", "slice"):
        yield _as_subscript
    found = [public for public, _ in public_names.candidates(op)]
    if name.startswith("_foreach_"):  # optimisers are written with these
        found.append(f"torch.{name}")
    if not any(item.name in _WORDS for item in operators.parameters(op)):
        yield from (functools.partial(public_names.spell, public_names={op: public}) for public in found)
    yield from (functools.partial(_with_keywords, public) for public in found)


def as_function(op: str, speller: Speller) -> Callable[..., Any]:
    """A function that takes the operator's arguments, and evaluates the speller's text on them."""

    def function(*args: Any, **kwargs: Any) -> Any:
        scope: dict[str, Any] = {"torch": torch, "inf": math.inf, "nan": math.nan}

        def named(value: Any) -> str:
            scope[name := f"given{len(scope)}"] = value
            return name

        texts = [literals.to_python(value, named) for value in args]
        texts += [f"{key}={literals.to_python(value, named)}" for key, value in kwargs.items()]
        return eval(speller(Call(op, args, tuple(kwargs.items())), texts), scope)

    return function


def _texts(call: Call, arguments: list[str]) -> tuple[dict[str, str], set[str]]:
    """Each argument's text by its name in the schema, and the names of those that have their default."""
    values, parameters = operators.named_arguments(call), operators.parameters(str(call.target))
    texts = {item.name: literals.to_python(item.default) for item in parameters}
    texts.update(zip(texts, arguments[: len(call.args)], strict=False))
    texts.update(text.split("=", 1) for text in arguments[len(call.args) :])  # type: ignore[misc]
    texts |= {
        name: repr(_WORDS[name][value]) for name, value in values.items() if name in _WORDS and type(value) is int
    }
    optional = (item for item in parameters if not item.required or values[item.name] is None)
    return texts, {item.name for item in optional if repr(values[item.name]) == repr(item.default)}


def _in_form(form: str, groups: tuple[str, ...], call: Call, arguments: list[str]) -> str:
    texts, defaults = _texts(call, arguments)
    optional = {item.name for item in operators.parameters(str(call.target)) if not item.required}
    if left_out := optional - defaults - _WITHOUT_EFFECT - set(re.findall(r"\{(\w+)\}", form)):
        raise ValueError(f"{form} has no place for {min(left_out)}")

    def keyword(match: re.Match[str]) -> str:
        return match[0] if match[1] in texts and match[1] not in defaults else ""

    form = re.sub(r"\bx\b", "{x}", re.sub(r", \w+=\{([a-z_]+)\}", keyword, form))
    return re.sub(r"^F\.", "torch.nn.functional.", form).format(*groups, **texts | {"x": arguments[0]})


def _with_keywords(public: str, call: Call, arguments: list[str]) -> str:
    """Public functions mostly keep the schema's names for optional arguments, but not always their places."""
    texts, defaults = _texts(call, arguments)
    given = [item for item in operators.parameters(str(call.target)) if item.name not in defaults]
    written = [texts[item.name] for item in given if item.required and not item.keyword_only]
    written += [f"{item.name}={texts[item.name]}" for item in given if item.keyword_only or not item.required]
    return public_names.spell(call, written, {str(call.target): public})


def _as_subscript(call: Call, arguments: list[str]) -> str:
    texts, defaults = _texts(call, arguments)
    if "indices" in texts:
        return arguments[0] + re.sub(r"\bNone\b", ":", texts["indices"])
    start, end, step = ("" if name in defaults else texts[name] for name in ("start", "end", "step"))
    piece, dim = f"{start}:{end}:{step}" if step else f"{start}:{end}", int(texts["dim"])
    items = [*[":"] * dim, piece] if dim >= 0 else ["...", piece, *[":"] * (-1 - dim)]
    return f"{arguments[0]}[{', '.join(items)}]"
