"""Building an architecture from its configuration, with no download, and running one step of it."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from difftest.core.runtime import internals

_log = logging.getLogger(__name__)

LAYERS = 2  # a stack of equal layers is cut to this many, since more would only repeat their calls
_DEPTHS = ("num_hidden_layers", "num_decoder_layers", "encoder_layers", "decoder_layers", "depth")


@dataclass(frozen=True)
class Architecture:
    """One model of the shipped corpus and how to run it. `architectures` lists them, and `rebuild` records them."""

    library: str
    name: str
    task: str  # one of `_TASKS`
    sizes: tuple[tuple[int, int], ...]  # for each recording: the batch, and the length or image side
    dtype: torch.dtype = torch.float32
    channels_last: bool = False
    training: bool = True
    real: bool = False  # it branches on data, so it runs on random weights instead of fake tensors
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def model(self) -> str:
        return f"{self.library}/{self.name}"


# For each task: the class that transformers builds for it, and the inputs it takes.
_TASKS = {
    "causal": ("AutoModelForCausalLM", "input_ids labels"),
    "masked": ("AutoModelForMaskedLM", "input_ids attention_mask labels"),
    "translation": ("AutoModelForSeq2SeqLM", "input_ids attention_mask labels"),
    "text": ("AutoModel", "input_ids"),
    "image": ("AutoModel", "pixel_values"),
    "image-text": ("AutoModel", "input_ids pixel_values"),
    "waveform": ("AutoModel", "input_values"),
    "speech": ("AutoModel", "input_features decoder_input_ids"),
    "video": ("", "clip"),
    "detection": ("", "pixel_values"),
}


@contextlib.contextmanager
def built(architecture: Architecture) -> Iterator[nn.Module]:
    torch.manual_seed(0)
    with torch.device("cpu" if architecture.real else "meta"):
        module = _construct(architecture)
    module.train(architecture.training).to(architecture.dtype)
    if architecture.channels_last:
        module.to(memory_format=torch.channels_last)
    if architecture.real:
        yield module
        return
    with internals.fake_tensors():
        _make_fake(module)
        yield module


def inputs(architecture: Architecture, module: Any, batch: int, length: int) -> dict[str, torch.Tensor]:
    def tensor(name: str) -> torch.Tensor:
        match name:
            case "pixel_values":
                side = 224 if architecture.task == "image-text" else length
                image = torch.rand(batch, 3, side, side, dtype=architecture.dtype)
                return image.to(memory_format=torch.channels_last) if architecture.channels_last else image
            case "clip":
                return torch.randn(batch, 3, 16, length, length, dtype=architecture.dtype)
            case "input_values":
                return torch.randn(batch, length, dtype=architecture.dtype)
            case "input_features":
                return torch.randn(batch, module.config.num_mel_bins, 3000, dtype=architecture.dtype)
            case "attention_mask":
                return torch.ones(batch, length, dtype=torch.int64)
        return torch.randint(5, 25, (batch, length))  # tokens that every vocabulary has

    return {name: tensor(name) for name in _TASKS[architecture.task][1].split()}


def step(
    architecture: Architecture, module: nn.Module, given: Mapping[str, torch.Tensor], backward: bool = True
) -> None:
    """Runs forward, and in training backward. A language model then generates one token from its cache."""
    backward = backward and architecture.training
    with torch.set_grad_enabled(backward):
        output = module(**given) if architecture.library == "transformers" else module(*given.values())
        if backward:
            _loss(output).backward()
    if architecture.task == "causal":
        with torch.no_grad():
            prompt = module.eval()(given["input_ids"], use_cache=True)
            if (cache := prompt.get("cache")) is not None:
                module(prompt.logits[:, -1:].argmax(-1), cache=cache, use_cache=True)
        module.train(architecture.training)


def _construct(architecture: Architecture) -> Any:
    if architecture.library == "timm":
        import timm

        return timm.create_model(architecture.name, pretrained=False, **architecture.settings)
    if architecture.library == "torchvision":
        import torchvision

        return torchvision.models.get_model(architecture.name, weights=None, **architecture.settings)
    import transformers

    config = transformers.AutoConfig.for_model(architecture.name, **architecture.settings)
    for part in (config, *(getattr(config, name) for name in config.sub_configs)):
        _shorten(part, architecture.settings)
    return getattr(transformers, _TASKS[architecture.task][0]).from_config(config)


def _shorten(config: Any, settings: Mapping[str, Any]) -> None:
    for name in _DEPTHS:
        depth = getattr(config, name, None)
        if isinstance(depth, int) and depth > LAYERS and name not in settings:
            try:
                setattr(config, name, LAYERS)
            except (AttributeError, NotImplementedError):
                _log.debug("%s is derived from other settings", name, exc_info=True)
    kinds = vars(config).get("layer_types") if config else None
    if kinds and len(kinds) > config.num_hidden_layers:  # keep each kind, such as sliding and full attention
        config.layer_types = [*dict.fromkeys(kinds), *kinds][: config.num_hidden_layers]


def _make_fake(module: nn.Module) -> None:
    """Replaces every tensor that the module holds by a fake one. Building it in fake mode is slow and often fails."""
    made: dict[torch.Tensor, torch.Tensor] = {}  # tied weights stay tied
    for part in module.modules():
        own = dict(part.named_parameters(recurse=False)) | dict(part.named_buffers(recurse=False))
        for name, old in (vars(part) | own).items():
            if isinstance(old, torch.Tensor):
                if old not in made:
                    new = torch.empty_strided(old.shape, old.stride(), dtype=old.dtype)
                    made[old] = nn.Parameter(new, old.requires_grad) if isinstance(old, nn.Parameter) else new
                setattr(part, name, made[old])


def _loss(output: Any) -> Any:
    if isinstance(output, Mapping) and output.get("loss") is not None:
        return output["loss"]
    values = list(output.values()) if isinstance(output, Mapping) else output
    first = next(v for v in internals.tree_leaves(values) if isinstance(v, torch.Tensor) and v.requires_grad)
    if first.dim() in (2, 4):  # scores for each class, of an image or of each pixel
        targets = torch.zeros(first.shape[:1] + first.shape[2:], dtype=torch.int64)
        return nn.functional.cross_entropy(first, targets)
    return nn.functional.mse_loss(first, torch.zeros_like(first))
