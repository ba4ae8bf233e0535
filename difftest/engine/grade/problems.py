"""A problem's file, run with other numbers in place of the sizes that it states.

The numbers are replaced in its source, so whatever it derives from them follows, constructor arguments included.
"""

import ast
import copy
import logging
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from difftest.core.errors import UsageError, first_line
from difftest.core.runtime import internals, tensors
from difftest.core.strides import Shape
from difftest.core.user_code import files

_log = logging.getLogger(__name__)
# A value for each of `Problem.numbers`.
Numbers = tuple[int, ...]
_MAKERS = ("get_inputs", "get_init_inputs")
# A smaller number that only a function states, or that only a weight shows, is taken to be part of the operator, as
# three coordinates and a window's width are.
_LEAST_UNNAMED_SIZE = 16


def seed_all(seed: int) -> None:
    """Both sides construct their model after this, so that they draw the same weights."""
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


@dataclass(frozen=True, slots=True)
class Footprint:
    """The shapes in one run of a problem, learnt on the meta device, where they take no memory."""

    inputs: tuple[Shape, ...]
    weights: tuple[Shape, ...]
    results: tuple[Shape, ...]  # of each operator of the forward

    def excess(self, limit: int) -> int:
        """By how many elements its tensors are larger than `limit`, in all."""
        return sum(max(math.prod(shape) - limit, 0) for shape in (*self.inputs, *self.weights, *self.results))


class Problem:
    """A file with `Model`, `get_inputs` and `get_init_inputs`.

    `numbers` are the integers that it states, and each of `sizes` lists the places among them that hold one size.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._tree = files.parse(path)
        self._folder = files.folder_of(files.place_of(path)[0], path)
        self.numbers: Numbers = tuple(value for _, value in _numbers(self._tree))
        self._footprints: dict[Numbers, Footprint | None] = {}
        with files.as_usage_error(path), torch.device("meta"):
            names = self._run(self.numbers)
        if missing := [name for name in ("Model", *_MAKERS) if not callable(names.get(name))]:
            raise UsageError(f"{path} is not a problem in KernelBench's form: it defines no {' or '.join(missing)}")
        self._traces_forward = True
        if self._measure(self.numbers) is None:  # its forward reads values, which meta tensors do not have
            self._traces_forward = False
        self.sizes = self._sizes()

    def _run(self, numbers: Numbers) -> dict[str, Any]:
        tree = copy.deepcopy(self._tree)
        replaced = {id(node): value for (node, _), value in zip(_numbers(tree), numbers, strict=True)}
        module = self._folder.empty_module("problem", self.path)
        code = compile(ast.fix_missing_locations(_Replacer(replaced).visit(tree)), self.path, "exec", dont_inherit=True)
        exec(code, vars(module))
        return vars(module)

    def model(self, numbers: Numbers, seed: int) -> tuple[torch.nn.Module, list[Any]]:
        """The reference, and its constructor's arguments."""
        names = self._run(numbers)
        seed_all(seed)
        arguments = list(names["get_init_inputs"]())
        given = copy.deepcopy(arguments)  # a constructor may change a list of sizes
        seed_all(seed)
        return names["Model"](*given), arguments

    def inputs(self, numbers: Numbers, seed: int) -> list[Any]:
        make = self._run(numbers)["get_inputs"]
        seed_all(seed)
        made = make()
        return [made] if isinstance(made, torch.Tensor) else list(made)

    def footprint(self, numbers: Numbers) -> Footprint | None:
        """None if the problem rejects these numbers."""
        if numbers not in self._footprints:
            self._footprints[numbers] = self._measure(numbers)
        return self._footprints[numbers]

    def _measure(self, numbers: Numbers) -> Footprint | None:
        try:
            with torch.device("meta"), torch.no_grad():
                names = self._run(numbers)
                model, inputs = names["Model"](*names["get_init_inputs"]()), names["get_inputs"]()
                with _Shapes() as seen:
                    if self._traces_forward:
                        model(*inputs)
        except Exception as error:
            _log.debug("%s rejects the numbers %s: %s", self.path, numbers, first_line(error))
            return None
        return Footprint(_shapes(inputs), _shapes([*model.parameters(), *model.buffers()]), tuple(seen.shapes))

    def _sizes(self) -> list[tuple[int, ...]]:
        """Doubles each number to see whether it is a size. Equal numbers that cannot change alone are one size."""
        own = self.footprint(self.numbers)
        if own is None:
            return []

        def doubled(places: Sequence[int]) -> Footprint | None:
            return self.footprint(tuple(n * 2 if at in places else n for at, n in enumerate(self.numbers)))

        def is_size(places: Sequence[int]) -> bool:
            other = doubled(places)
            if other is None or _ranks(other) != _ranks(own):  # such as a number of layers
                return False
            large = self.numbers[places[0]] >= _LEAST_UNNAMED_SIZE
            return other.inputs != own.inputs or (large and other.weights != own.weights)

        groups: list[tuple[int, ...]] = []
        tied: dict[int, list[int]] = {}
        for place, number in enumerate(self.numbers):
            if self._traces_forward and doubled([place]) is not None:
                groups.append((place,))
            elif self._traces_forward or doubled([place]) != own:
                tied.setdefault(number, []).append(place)
        return sorted(filter(is_size, [*groups, *map(tuple, tied.values())]))


def _ranks(footprint: Footprint) -> list[int]:
    return [len(shape) for shape in (*footprint.inputs, *footprint.weights)]


def _shapes(values: Any) -> tuple[Shape, ...]:
    return tuple(tuple(leaf.shape) for leaf in tensors.flatten(values) if isinstance(leaf, torch.Tensor))


class _Shapes(internals.DispatchMode):
    """Notes the shape of each tensor that an operator computes."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: list[Shape] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        self.shapes += () if op.is_view else _shapes(result)
        return result


def _numbers(tree: ast.Module) -> Iterator[tuple[ast.AST, int]]:
    """The integers in a file's top-level assignments and in its makers of inputs. `1 << 20` is one of them."""
    for statement in tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            yield from integers_in(statement, 2)
        elif isinstance(statement, ast.FunctionDef) and statement.name in _MAKERS:
            yield from integers_in(statement, _LEAST_UNNAMED_SIZE)


def integers_in(node: ast.AST, least: int) -> Iterator[tuple[ast.AST, int]]:
    """Each largest expression of whole numbers alone that comes to `least` or more, with its value."""
    if (value := _value(node)) is None:
        for child in ast.iter_child_nodes(node):
            yield from integers_in(child, least)
    elif value >= least:
        yield node, value


def _value(node: ast.AST) -> int | None:
    if isinstance(node, ast.Constant):
        return node.value if type(node.value) is int else None
    if not isinstance(node, ast.BinOp) or (left := _value(node.left)) is None or (right := _value(node.right)) is None:
        return None
    match node.op:
        case ast.Mult():
            return left * right
        case ast.Add():
            return left + right
        case ast.Sub():
            return left - right
        case ast.Pow() if 0 <= right < 64 and left < 2**32:
            return int(left**right)
        case ast.LShift() if 0 <= right < 64:
            return left << right
    return None


class _Replacer(ast.NodeTransformer):
    """Puts a number in place of each of some nodes, which it knows by their ids."""

    def __init__(self, numbers: dict[int, int]) -> None:
        self._numbers = numbers

    def visit(self, node: ast.AST) -> Any:
        if id(node) in self._numbers:
            return ast.copy_location(ast.Constant(self._numbers[id(node)]), node)
        return self.generic_visit(node)
