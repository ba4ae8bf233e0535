"""The places in Python where a function may find a number or an operator. A compiler must guard each of them."""

from typing import NamedTuple


class Holder(NamedTuple):
    """Source code, in which `VALUE` stands for what is held."""

    define: str
    read: str
    change: str


def _object(body: str = "pass", base: str = "") -> str:
    return f"class Config{base}:\n    {body}\n\nconfig = Config()"


def _attribute(start: str, read: str = "config.held") -> Holder:
    return Holder(f"{start}\nconfig.held = VALUE", read, "config.held = VALUE")


_MODULE = "config = torch.nn.Module()"
_CLOSURE = """\
def cell(held):
    def change(new):
        nonlocal held
        held = new

    return lambda: held, change

read, change = cell(VALUE)"""
_DEFAULT = "def read({}held=VALUE):\n    return held"
_PARTIAL = "import functools\nread = functools.partial(lambda held: held, held=VALUE)"
_ORDERED = "import collections\ntable = collections.OrderedDict({0: VALUE})"
_FIRST = "table[len(table)] = VALUE\ntable.move_to_end(len(table) - 1, last=False)"

TRAINING = "a module's training flag"
# The simplest first, which is where the reducer takes a finding if it can. Stored findings hold the keys.
HOLDERS = {
    "a global": Holder("held = VALUE", "held", "held = VALUE"),
    "an attribute": _attribute(_object()),
    "a module's attribute": _attribute(_MODULE),
    "a slot": _attribute(_object('__slots__ = ("held",)')),
    "a property": _attribute(_object("shown = property(lambda self: self.held)"), "config.shown"),
    "a Python module's attribute": _attribute('import types\nconfig = types.ModuleType("config")'),
    "a class attribute": Holder(_object("held = VALUE"), "config.held", "Config.held = VALUE"),
    "an attribute that hides the class's": Holder(_object("held = VALUE"), "config.held", "config.held = VALUE"),
    "an attribute that was missing": Holder(
        f"{_object()}\nusual = VALUE", 'getattr(config, "held", usual)', "config.held = VALUE"
    ),
    "a method": Holder(_object("read = lambda self: VALUE"), "config.read()", "Config.read = lambda self: VALUE"),
    "a module's method": Holder(
        _object("read = lambda self: VALUE", "(torch.nn.Module)"), "config.read()", "config.read = lambda: VALUE"
    ),
    "an object's class": Holder(
        _object("held = VALUE"), "config.held", 'config.__class__ = type("Other", (Config,), {"held": VALUE})'
    ),
    "a list's item": Holder("items = [VALUE]", "items[0]", "items[0] = VALUE"),
    "a list's length": Holder("items = [VALUE]", "items[-1]", "items.append(VALUE)"),
    "a deque": Holder("import collections\nitems = collections.deque([VALUE], 1)", "items[0]", "items.append(VALUE)"),
    "a set": Holder("items = {VALUE}", "next(iter(items))", "items.clear()\nitems.add(VALUE)"),
    "a dict's value": Holder('table = {"held": VALUE}', 'table["held"]', 'table["held"] = VALUE'),
    "a dict's keys": Holder("table, usual = {}, VALUE", 'table.get("held", usual)', 'table["held"] = VALUE'),
    "a dict's length": Holder("table = {0: VALUE}", "list(table.values())[-1]", "table[len(table)] = VALUE"),
    "a dict's order": Holder(_ORDERED, "next(iter(table.values()))", _FIRST),
    "a closure": Holder(_CLOSURE, "read()", "change(VALUE)"),
    "a default argument": Holder(_DEFAULT.format(""), "read()", "read.__defaults__ = (VALUE,)"),
    "a keyword's default": Holder(_DEFAULT.format("*, "), "read()", 'read.__kwdefaults__["held"] = VALUE'),
    "a partial's keyword": Holder(_PARTIAL, "read()", 'read.keywords["held"] = VALUE'),
    TRAINING: Holder(f"{_MODULE}.train(VALUE)", "config.training", "config.train(VALUE)"),  # for a bool only
}


class Wrapper(NamedTuple):
    """How an operator is held: `text` is an expression around `VALUE`, and `define` is what that needs."""

    text: str
    define: str = ""


_CALLING = "lambda *args, **kwargs: {}(*args, **kwargs)"
_LAYER = """\
class Layer(torch.nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = op

    def forward(self, *args, **kwargs):
        return self.op(*args, **kwargs)
"""

BARE = "an operator"
WRAPPERS = {
    BARE: Wrapper("VALUE"),
    "a lambda": Wrapper(f"({_CALLING.format('VALUE')})"),
    "a closure": Wrapper("wrapped(VALUE)", f"def wrapped(op):\n    return {_CALLING.format('op')}\n"),
    "a partial": Wrapper("functools.partial(VALUE)", "import functools"),
    "a submodule": Wrapper("Layer(VALUE)", _LAYER),
    "a bound method": Wrapper("Layer(VALUE).forward", _LAYER),
}


def filled(text: str, value: str) -> list[str]:
    """The lines of a holder's or a wrapper's text, for this value."""
    return text.replace("VALUE", value).split("\n")
