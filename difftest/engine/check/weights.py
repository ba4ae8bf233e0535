"""Makes a module's weights and buffers inputs of its cases, so that they are shared, varied and judged."""

import logging
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import torch

from difftest.backends import Kernels
from difftest.core import dtypes, strides
from difftest.core.case import Call, Case, Function, Input, InputRef, State, Values
from difftest.core.runtime import randomness, tensors
from difftest.core.user_code import pairing, stateful
from difftest.core.user_code.stateful import Stateful
from difftest.engine.check.subjects import Subject
from difftest.semantics import operators, validity
from difftest.strategies.tensor import values as drawing

_log = logging.getLogger(__name__)
_MOST_NAMED = 4


class Weights:
    """The state of a subject's module, for one `check` or `compare`.

    With `varied`, the reference's values replace the kernel's and others are drawn. Without, each module keeps its own
    values, so only tensors that are equal in both become inputs.
    """

    def __init__(self, subject: Subject, varied: bool, gradients: bool) -> None:
        self._subject, self._varied, self._gradients = subject, varied, gradients
        self._plain = subject.target
        self._states: dict[str, State] | None = None  # of the tensors that become inputs; known at the first example
        self._held: dict[str, torch.Tensor] = {}
        self._cast: torch.dtype | None = None  # the module's dtype, if some floats that are no inputs must be cast too
        self.notes: list[str] = []

    def with_state(self, case: Case, values: Values, device: torch.device) -> tuple[Case, Values]:
        """A user's call, with the module's tensors as its last inputs. A call of anything else stays as it is."""
        module = operators.callee(self._plain)
        if not isinstance(module, torch.nn.Module) or not self._applies(module):
            return case, values
        if self._states is None:
            self._settle(module, case, values, device)
        if self._states is None or self._subject.target is self._plain:
            return case, values
        taken, inputs = {item.name for item in case.inputs}, list(case.inputs)
        for name, state in self._states.items():
            tensor, label = self._held[name], f"self.{name}" if name in taken else name
            layout = torch.empty_like(tensor, device="meta").stride()
            wanted = self._gradients and state.weight and tensor.requires_grad
            inputs.append(Input(label, tensor.dtype, tuple(tensor.shape), layout, 0, len(inputs), wanted, state=state))
        call, refs = case.calls[0], tuple(map(InputRef, range(len(case.inputs), len(inputs))))
        more = [("with_state", refs), ("in_training", module.training)]
        if self._cast:
            more.append(("cast_to", self._cast))
        lifted = Case.single(Call(self._subject.target, call.args, (*call.kwargs, *more)), inputs)
        return lifted, (*values, *(tensors.snapshot(self._held[name]) for name in self._states))

    def _applies(self, module: torch.nn.Module) -> bool:
        kernel = self._subject.kernel
        modules = [module] if kernel is None else [module, kernel]
        # A plain function holds its weights where they cannot be replaced, and so does a scripted module.
        if not all(isinstance(item, torch.nn.Module) and not _is_scripted(item) for item in modules):
            return False
        return kernel is not None or not self._varied

    def _settle(self, module: torch.nn.Module, case: Case, values: Values, device: torch.device) -> None:
        """Chooses the tensors that become inputs, and puts functions that take them in the modules' places."""
        self._held, subject = pairing.state_of(module), self._subject
        after = _after_a_call(module, self._held, case, values, device, self._varied)
        updated = [name for name, tensor in after.items() if not pairing.same_values(tensor, self._held[name])]
        # A buffer that changes its shape or dtype is a cache.
        caches = {name for name in after if _form(after[name]) != _form(self._held[name])}
        fitting = {name: tensor for name, tensor in self._held.items() if name not in caches}
        kernel = subject.kernel
        if isinstance(kernel, torch.nn.Module):
            names = self._shared(module, kernel, fitting, updated)
        else:
            names = {name: name for name in self._shown(fitting, updated)}
        self._states = {name: self._state(name, after[name] if name in updated else None) for name in names}
        if not (names or self._varied):
            return
        updated = [name for name in updated if name in names]
        if not isinstance(kernel, torch.nn.Module):
            subject.target = Function.of(Stateful(module, "reference", list(names), updated, sorted(caches), ()))
            return
        assert isinstance(subject.backend, Kernels)
        subject.target = Function.of(self._stand_in(module, "reference", list(names), updated))
        tested = self._stand_in(kernel, "kernel", list(names.values()), [names[name] for name in updated])
        subject.backend.kernels = {subject.target: tested}
        # As where an example requires gradients, what autograd derives from the kernel's insides is judged too.
        subject.backend.always_gradients |= self._gradients and any(self._held[name].requires_grad for name in names)

    def _stand_in(self, module: torch.nn.Module, role: str, names: Sequence[str], updated: Sequence[str]) -> Stateful:
        own = {name: tensor for name, tensor in pairing.state_of(module).items() if name not in names}
        floats = [tensor.dtype for tensor in (*self._held.values(), *own.values()) if tensor.dtype in dtypes.FLOATS]
        dtype = self._cast or next(iter(floats), None)
        cast = [name for name, tensor in own.items() if self._varied and tensor.dtype is dtype]
        if cast:
            self._cast = dtype
        return Stateful(module, role, names, updated, list(own), cast)

    def _shown(self, held: Mapping[str, torch.Tensor], updated: Sequence[str]) -> list[str]:
        """The tensors of which a backend can show something. The rest stay constants, which a compiler may fold."""
        trained = [name for name, tensor in held.items() if tensor.requires_grad and self._gradients]
        buffers = [name for name, tensor in held.items() if not isinstance(tensor, torch.nn.Parameter)]
        watched = buffers if trained else [name for name in buffers if name in updated]
        return [*trained, *(name for name in watched if self._subject.backend.traits.mutation and name not in trained)]

    def _shared(
        self, module: torch.nn.Module, kernel: torch.nn.Module, held: Mapping[str, torch.Tensor], updated: Sequence[str]
    ) -> dict[str, str]:
        """The kernel's name for each tensor that both modules are given."""
        theirs, saved = pairing.state_of(kernel), module.state_dict()
        paired = pairing.pairs(held, theirs)
        differing = [name for name, other in paired.items() if not pairing.same_values(held[name], theirs[other])]
        # Loading a checkpoint would not mend a table that the constructor got wrong, so neither does this.
        kept = [name for name in differing if not self._varied or (name not in saved and name not in updated)]
        important = [name for name, t in held.items() if isinstance(t, torch.nn.Parameter) or name in updated]
        if unpaired := [name for name in important if name not in paired]:
            lost = "shared, varied or judged" if self._varied else "judged"
            self.notes.append(f"the kernel has no tensor like {_listed(unpaired)}, which was therefore not {lost}")
        if kept:
            self.notes.append(f"the modules hold other values in {_listed(kept)}, and each kept its own")
        return {name: other for name, other in paired.items() if name not in kept}

    def _state(self, name: str, after: torch.Tensor | None) -> State:
        """How a tensor is varied. `after` is what the reference makes of a buffer that it updates."""
        tensor = self._held[name].detach()
        weight = isinstance(self._held[name], torch.nn.Parameter)
        if not self._varied:
            return State(weight)
        if tensor.dtype not in dtypes.FLOATS or not (weight or after is not None):
            return State(weight, fixed=tensors.to_bytes(tensor.to("cpu", dtypes.wide(tensor.dtype))).hex())
        typical = float(tensor.double().square().mean().sqrt())
        positive = after is not None and bool((tensor >= 0).all() and (after >= 0).all())
        return State(weight, typical if 0 < typical < 1 else 1.0, positive)


def _is_scripted(module: torch.nn.Module) -> bool:
    return any(isinstance(part, torch.jit.ScriptModule) for part in module.modules())


def _form(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _after_a_call(
    module: torch.nn.Module,
    held: Mapping[str, torch.Tensor],
    case: Case,
    values: Values,
    device: torch.device,
    training: bool,
) -> dict[str, torch.Tensor]:
    """The buffers after one call in the module's own mode, and with `training` after one in training too."""
    buffers = [name for name, tensor in held.items() if not isinstance(tensor, torch.nn.Parameter)]
    if not buffers:
        return {}
    trial = stateful.copy_of(module)
    call = stateful.taking_state(trial, (), (), buffers, ())
    for mode in [module.training, *([True] if training and not module.training else [])]:
        args, kwargs = operators.arguments(
            case.calls[0], tensors.place(case.inputs, values, device).tensors, (), device
        )
        try:
            with torch.no_grad(), randomness.kept(device):
                call(*args, **kwargs, with_state=(), in_training=mode)
        except Exception:
            _log.debug("the module rejects the example, so its buffers count as constants", exc_info=True)
    return {name: tensor for name, tensor in trial.named_buffers() if name in buffers}


def fixed_sizes(examples: Iterable[Case], device: torch.device) -> frozenset[int]:
    """The sizes of the arguments that the module's constructor has settled, as it rejects any other."""
    fixed = set[int]()
    for case in examples:
        if isinstance(operators.callee(case.calls[0].target), Stateful):
            sizes = {size for item in case.inputs if item.state is None for size in item.sizes} - {0, 1}
            fixed |= {n for n in sizes if not any(_takes(_resized(case, n, new), device) for new in (2 * n, 2 * n + 1))}
    return frozenset(fixed)


def _resized(case: Case, old: int, new: int) -> Case:
    def resize(item: Input) -> Input:
        sizes = tuple(new if size == old else size for size in item.sizes)
        return item if item.state else replace(item, sizes=sizes, strides=strides.dense(sizes))

    return case.dense().with_inputs(resize)


def _takes(case: Case, device: torch.device) -> bool:
    try:
        with torch.no_grad(), randomness.kept(device):
            operators.execute(case, tensors.place(case.inputs, validity.ones(case), device).tensors, device)
    except Exception:
        _log.debug("the module rejects %s", case.inputs, exc_info=True)
        return False
    return True


def varied(case: Case, values: Values, device: torch.device) -> tuple[Case, Values]:
    """A strategy's call with other weights, in either mode, and cast to its own dtype if the module needs that."""
    if not isinstance(operators.callee(case.calls[0].target), Stateful):
        return case, values
    # The seed follows from the call, so that Hypothesis meets the same weights whenever it tries that call again.
    seed = zlib.crc32(b"".join(map(tensors.to_bytes, values)), case.digest)
    call, kwargs = case.calls[0], dict(case.calls[0].kwargs)
    kwargs["in_training"] ^= seed % 3 == 2
    case = Case.single(replace(call, kwargs=tuple(kwargs.items())), case.inputs)
    floats = [(item.state is not None, item.dtype) for item in case.inputs if item.dtype in dtypes.FLOATS]
    new, old = (next((dtype for state, dtype in floats if state is kind), None) for kind in (False, True))
    if new and old and new is not old and not _takes(case, device):
        kwargs |= {"cast_to": new} if "cast_to" in kwargs else {}
        inputs = [replace(item, dtype=new) if item.state and item.dtype is old else item for item in case.inputs]
        case = Case.single(replace(call, kwargs=tuple(kwargs.items())), inputs)
    drawn = drawing.fill(case, drawing.Recipe("ordinary", seed))
    return case, tuple(new if item.state else old for item, old, new in zip(case.inputs, values, drawn, strict=True))
