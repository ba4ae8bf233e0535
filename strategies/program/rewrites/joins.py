"""Splits and joins."""

from collections.abc import Callable, Sequence

from difftest.core.context import settings
from difftest.strategies.program.rewrites.writer import Writer, pattern
from difftest.strategies.program.sketch import Term


@pattern(3)
def split_and_join(w: Writer) -> Term:
    w.under(w.pick((), settings.OPTIONAL, settings.LATER_PASSES))
    *front, length = w.sizes(w.pick(2, 3))
    count, dim = w.pick(2, 3, 3, 4), w.pick(len(front), len(front), -1)
    x = w.input(*front, count * length)
    lengths = [length] * count if w.chance(60) else [1, *[length] * (count - 2), 2 * length - 1]
    split = w.either(
        lambda: x.split_with_sizes(lengths, dim), lambda: x.split(length, dim), lambda: x.chunk(count, dim)
    )
    pieces = [split[index] for index in range(count)]
    if w.chance(15):
        again = pieces[-1].split(max(length // 2, 1), dim)
        pieces[-1:] = [again[0], again[1]]
    elif w.chance(20):
        step = w.pick("relu", "tanh", "sigmoid")
        pieces = [w.call(step, piece) for piece in pieces]
    elif w.chance(20):
        pieces = [w.call(w.pick("view", "reshape"), piece, [piece.size(0), 1, -1]) for piece in pieces]
        dim = w.pick(0, 1)
    elif w.chance(25):
        pieces.insert(w.pick(0, 1, count), w.input(*front, length))
    return w.call(w.pick("cat", "cat", "cat", "stack"), pieces, dim)


@pattern(2)
def unbind_and_join(w: Writer) -> Term:
    w.under(w.pick((), settings.OPTIONAL, settings.LATER_PASSES))
    sizes = w.sizes(3)
    x, count = w.input(*sizes), sizes[0]
    forms: Sequence[Callable[[], list[Term]]] = (
        lambda: [whole[index] for whole in [x.unbind(0)] for index in range(count)],
        lambda: [x.select(0, index) for index in range(count)],
        lambda: [whole[index].squeeze(0) for whole in [x.split(1, 0)] for index in range(count)],
    )
    pieces = w.either(*forms)
    if w.chance(25):
        pieces.insert(w.pick(0, count), w.input(*sizes[1:]))
    if w.chance(25):
        return w.call("cat", [piece.unsqueeze(1) for piece in pieces], 1)
    return w.call(w.pick("stack", "cat"), pieces, w.pick(0, 1))


def _read(w: Writer, joined: Term) -> Term:
    """Mostly something reads a join. Returning one that became a view is a fault, which would hide any other."""
    return joined if w.chance(10) else w.either(joined.neg, joined.tanh, lambda: joined * 2)


def _features(w: Writer, count: int) -> tuple[list[Term], int, int]:
    """Equal pieces of a matrix's rows, as a recommender splits its embeddings, and the sizes of each."""
    rows, length = w.sizes(2)
    split = w.input(rows, count * length).split(length, 1)
    return [split[index] for index in range(count)], rows, length


def _among_others(w: Writer, pieces: list[Term], *sizes: int) -> list[Term]:
    other = w.input(*sizes)
    return [other, *pieces] if w.chance(50) else [*pieces, other]


@pattern(6)
def regrouped_features(w: Writer) -> Term:
    """What the optional passes before autograd look for. They know calls only by their public names."""
    form = w.pick("some", "with others", "with others", "stacked", "stacked", "reshaped", "reshaped")
    first = form in ("with others", "stacked") and w.chance(35)
    w.under(settings.OPTIONAL if first else settings.LATER_PASSES, public_names=True)
    pieces, rows, length = _features(w, w.pick(3, 4))
    if form == "some":
        return _read(w, w.call("cat", w.pick(pieces[1:], pieces[:-1], pieces), 1))
    if form == "with others":
        return w.call("cat", _among_others(w, pieces, rows, length), 1)
    if form == "reshaped":
        deeper = w.chance(25)
        pieces = [piece.reshape([piece.size(0), 1, -1] if deeper else [-1, piece.size(1)]) for piece in pieces]
    return _read(w, w.call("stack", pieces, w.pick(1, 1, 0)))


@pattern(2)
def regrouped_rows(w: Writer) -> Term:
    """The same for an `unbind`."""
    w.under(settings.OPTIONAL if w.chance(30) else settings.LATER_PASSES, public_names=True)
    sizes, dim = w.sizes(3), w.pick(0, 1)
    sizes[dim] = min(sizes[dim], 4)
    whole = w.input(*sizes).unbind(dim)
    pieces = [whole[index] for index in range(sizes.pop(dim))]
    pieces = _among_others(w, pieces, *sizes) if w.chance(30) else pieces
    return _read(w, w.call(w.pick("cat", "stack"), pieces, w.pick(dim, dim, 1 - dim)))


@pattern(4)
def regrouped_after_autograd(w: Writer) -> Term:
    """What the optional passes after autograd look for. ATen's names keep the earlier passes from taking it."""
    w.under(settings.OPTIONAL, public_names=False)
    form = w.pick("many", "reshaped", "selected")
    if form == "selected":
        rows, count, length = w.sizes(3)
        x = w.input(rows, min(count, 4), length)
        return _read(w, w.call("cat", [x.select(1, index) for index in range(min(count, 4))], 1))
    count = w.pick(10, 12) if form == "many" else w.pick(2, 3, 4)  # the pass leaves a join of fewer than 10
    rows, length = w.sizes(2)
    split = w.input(rows, count * length).split_with_sizes([length] * count, 1)
    pieces = [split[index] for index in range(count)]
    if form == "many":
        return w.call("cat", _among_others(w, pieces, rows, length), 1)
    return _read(w, w.call("cat", [piece.view([piece.size(0), 1, -1]) for piece in pieces], 1))


@pattern(2)
def split_further(w: Writer) -> Term:
    """Pieces that are split again, or that lose their dimension of one."""
    w.under(settings.OPTIONAL, public_names=True)
    rows, length = w.sizes(2)
    if w.chance(50):
        count = w.pick(2, 3)
        split = w.input(rows, count, length).split(1, 1)
        pieces = [split[index].squeeze(1) for index in range(count)]
        return pieces[0] * pieces[1] if count == 2 else pieces[0] * pieces[1] + pieces[2]
    halves = w.input(rows, 4 * length).split(2 * length, 1)
    quarters = halves[1].split(length, 1)
    return w.call("cat", [quarters[1].neg(), halves[0], quarters[0]], 1)


@pattern(2)
def parallel_branches(w: Writer) -> Term:
    """The same steps on each of several tensors. A pass makes one call of five or more."""
    step = w.pick("affine", "affine", "affine", "relu", "tanh", "sigmoid", "linear")
    w.under(settings.OPTIONAL, public_names=step != "affine")
    rows, length, columns = w.sizes(3)

    def branch(x: Term) -> Term:
        if step == "linear":
            return x.linear(w.input(columns, length), w.input(columns))
        return x * w.input(rows, length) + w.input(rows, length) if step == "affine" else w.call(step, x)

    return _read(w, w.call(w.pick("stack", "cat"), [branch(w.input(rows, length)) for _ in range(5)], w.pick(0, 1)))


@pattern(2)
def needless_steps(w: Writer) -> Term:
    """A split into one piece, and methods that a pass turns into functions."""
    w.under(settings.OPTIONAL, public_names=True)
    x, length = w.rows()
    y = x.split(length, -1)[0] if w.chance(30) else x.detach()
    return w.either(lambda: y * x, lambda: y.clamp(-0.5, 1.0), lambda: y.reshape([-1]).neg())


@pattern(3)
def join_and_split(w: Writer) -> object:
    rows, first, second = w.sizes(3)
    a, b = w.input(rows, first), w.input(rows, second)
    joined = w.call("cat", [a, b], 1)
    if w.chance(40):
        parts = joined.split_with_sizes([a.size(1), b.size(1)], 1)
        return parts[0].neg(), parts[1] * 2
    if w.chance(70):
        return w.call("cat", [joined, joined.slice(1, 0, w.pick(1, first, first + 1, -1))], 1)
    return w.activated(joined.view([-1]) if w.chance(50) else joined)
