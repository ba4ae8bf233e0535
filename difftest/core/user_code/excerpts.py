"""The statements of a script or a test file that one of its definitions needs, without the work that the file does.

Importing such a file would run the user's own `difftest.check` again, so reproducers copy an excerpt of it instead,
and `difftest replay` runs one.
"""

import ast
import copy
import functools
import symtable
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_TESTERS = ("difftest", "pytest", "unittest")
_CHECKS = ("check", "compare", "check_protocol", "record", "main")
# Calls that add operators to torch. A kernel can then use those without reading any of the file's names.
_REGISTRATIONS = ("torch.library.", "torch.ops.load_library", "torch.utils.cpp_extension.load")
# Calls that change how the rest of a file runs.
_SETTINGS = (
    *("sys.path.", "os.environ.", "random.seed", "numpy.random.seed"),
    *("torch.manual_seed", "torch.set_", "torch.use_", "torch.backends.", "torch.nn.init."),
)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


class Entangled(Exception):
    """A definition cannot be had without running the file's check. The message says why."""


@dataclass(frozen=True)
class Names:
    """The global names that a statement binds as it runs, that any of its code reads, and that its functions set."""

    bound: frozenset[str]
    read: frozenset[str]
    set_later: frozenset[str]


class Source:
    """A parsed file, from which `Location` takes excerpts. If `main` is set, the file runs as `__main__`."""

    def __init__(self, tree: ast.Module, main: bool) -> None:
        self._body = [inner for node in tree.body for inner in _unguarded(node, main)]
        self._imported = {
            (alias.asname or alias.name).partition(".")[0]: _imported_as(node, alias)
            for statement in self._body
            for node in ast.walk(statement)
            if isinstance(node, _IMPORTS)
            for alias in node.names
        }
        self._functions = [node for top in self._body for node in ast.walk(top) if isinstance(node, FUNCTIONS)]
        self._checking: set[str] = set()  # functions that call a check, however indirectly
        while found := {f.name for f in self._functions if any(map(self._checks, f.body))} - self._checking:
            self._checking |= found

    def is_a_test(self) -> bool:
        """Whether importing the file would import difftest or a test runner, or run a check."""
        return any(_is_tester(node) for top in self._body for node in _run_now(top)) or bool(self.check_lines())

    def check_lines(self) -> list[int]:
        """The last line of each top-level statement that runs a check."""
        return [node.end_lineno or node.lineno for node in self._body if self._checks(node)]

    def defines_operators(self) -> bool:
        """Whether running the file defines an operator, which cannot be done twice in one process."""
        return any(self._calls(statement, "torch.library.") for statement in self._body)

    def binds(self, name: str) -> bool:
        return any(name in names_in(node).bound or _is_star(node) for node in self._body)

    def excerpt(self, name: str, checks_before: int | None = None) -> list[ast.stmt]:
        """The statements that define `name` once the file has run `checks_before` checks. Raises `Entangled`."""
        body, lines = self._body, self.check_lines()
        if checks_before is not None and checks_before < len(lines):
            body = [node for node in body if node.lineno <= lines[checks_before]]
        lost: set[str] = set()
        candidates = list(self._without_checks(body, lost))
        everywhere = {read for node in self._body for read in names_in(node).read}
        needed, kept = {name}, set[int]()
        while more := [node for node in candidates if id(node) not in kept and self._matters(node, needed, everywhere)]:
            for node in more:
                kept.add(id(node))
                needed |= names_in(node).read | (names_in(node).bound if self._calls(node, _REGISTRATIONS) else set())
        if unknown := sorted(needed & lost):
            raise Entangled(f"{name} depends on {unknown[0]}, which is set by the statement that runs the check")
        # An import may be what registers an operator.
        uses_ops = any(self._is_custom_op(part) for node in candidates if id(node) in kept for part in ast.walk(node))
        imports = [node for node in candidates if uses_ops and isinstance(node, _IMPORTS) and not _is_tester(node)]
        return [node for node in candidates if id(node) in kept or node in imports]

    def _is_custom_op(self, node: ast.AST) -> bool:
        """Whether a node is `torch.ops.NAMESPACE`, for any namespace but ATen's."""
        foreign = isinstance(node, ast.Attribute) and node.attr != "aten" and getattr(node.value, "attr", "") == "ops"
        return foreign and self._dotted(node).startswith("torch.ops.")

    def _without_checks(self, body: Sequence[ast.stmt], lost: set[str]) -> Iterator[ast.stmt]:
        """The statements that run no check, with imports split up. Adds to `lost` the names that the others bind."""
        for node in body:
            if isinstance(node, _IMPORTS):
                for alias in node.names:
                    single = copy.copy(node)
                    single.names = [alias]
                    yield single
            elif not self._checks(node):
                yield node
            elif isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Try):
                inner = node.orelse if isinstance(node, ast.If) and not any(map(self._checks, node.body)) else node.body
                lost |= names_in(node).bound.difference(*(names_in(part).bound for part in inner))
                yield from self._without_checks(inner, lost)
            else:
                lost |= names_in(node).bound | self._set_by_calls(node, only_rebound=True)

    def _matters(self, node: ast.stmt, needed: set[str], everywhere: set[str]) -> bool:
        bound = names_in(node).bound
        if isinstance(node, _IMPORTS):
            # An import whose name is never used is there for its side effect.
            for_effect = isinstance(node, ast.Import) and not bound & everywhere
            future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
            return bool(bound & needed) or future or ((for_effect or _is_star(node)) and not _is_tester(node))
        if bound & needed or self._calls(node, _REGISTRATIONS) or self._set_by_calls(node) & needed:
            return True
        return bool(self._changed_by(node) & needed) or self._is_setting(node)

    def _changed_by(self, statement: ast.AST) -> set[str]:
        """The names whose objects a statement may change: `TABLE[key] = ...`, `model.eval()`, `@op.register_fake`."""
        changed: list[ast.expr] = []
        for node in _run_now(statement):
            if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                changed.append(node)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                callee = node.value.func
                if isinstance(callee, ast.Attribute) and _root(callee) not in self._imported:
                    changed.append(callee)
                if self._dotted(callee) == "setattr":
                    changed += node.value.args[:1]
            elif isinstance(node, DEFINITIONS):
                changed += [item for item in node.decorator_list if _root(item) not in self._imported]
        return set(map(_root, changed))

    def _set_by_calls(self, statement: ast.stmt, only_rebound: bool = False) -> set[str]:
        """The global names that a statement sets or changes through the file's functions that it calls or applies."""
        decorators = [item for node in _run_now(statement) for item in getattr(node, "decorator_list", ())]
        called, found = set(map(_root, [*_callees(statement), *decorators])), set[str]()
        for function in self._body:
            if isinstance(function, FUNCTIONS) and function.name in called:
                found |= names_in(function).set_later
                inner = [node for node in ast.walk(function) if isinstance(node, ast.Assign | ast.Expr)]
                changed = {name for node in inner for name in self._changed_by(node)} & names_in(function).read
                found |= set() if only_rebound else changed
        return found

    def _calls(self, statement: ast.stmt, prefixes: str | tuple[str, ...]) -> bool:
        return any(self._dotted(callee).startswith(prefixes) for callee in _callees(statement))

    def _is_setting(self, statement: ast.stmt) -> bool:
        simple = isinstance(statement, ast.Expr | ast.Assign | ast.AugAssign | ast.If)
        for node in _run_now(statement) if simple else ():
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                if self._dotted(node.value.func).startswith(_SETTINGS):
                    return True
            elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
                changed = self._dotted(node.value if isinstance(node, ast.Subscript) else node)
                if changed in ("os.environ", "sys.path"):
                    return True
        return False

    def _checks(self, statement: ast.AST) -> bool:
        for callee in _callees(statement):
            parts = self._dotted(callee).split(".")
            if parts[0] in _TESTERS and parts[-1] in _CHECKS:
                return True
            own = _root(callee) not in self._imported
            if own and getattr(callee, "id", getattr(callee, "attr", "")) in self._checking:
                return True
        return False

    def _dotted(self, node: ast.AST) -> str:
        """`torch.nn.functional.gelu` for `F.gelu`."""
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        if isinstance(node, ast.Name):
            starred = node.id in _CHECKS and self._imported.get("*") == "difftest.*"
            return f"difftest.{node.id}" if starred else self._imported.get(node.id, node.id)
        return ""


@functools.lru_cache(maxsize=4096)
def names_in(statement: ast.stmt) -> Names:
    table = symtable.symtable(ast.unparse(statement), "<excerpt>", "exec")
    bound = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()}
    read = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_referenced()}
    set_later, scopes = set(), table.get_children()
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        for symbol in scope.get_symbols():
            # A class body reads a global of the name that it binds, as in `scale = scale`.
            if symbol.is_global() or (isinstance(scope, symtable.Class) and symbol.is_referenced()):
                read.add(symbol.get_name())
            if symbol.is_declared_global() and symbol.is_assigned():
                set_later.add(symbol.get_name())
    return Names(frozenset(bound), frozenset(read), frozenset(set_later))


def _run_now(node: ast.AST) -> Iterator[ast.AST]:
    """A node and its parts, without the bodies of the functions that it defines."""
    yield node
    if not isinstance(node, ast.Lambda):
        for part in [*node.decorator_list, node.args] if isinstance(node, FUNCTIONS) else ast.iter_child_nodes(node):
            yield from _run_now(part)


def _callees(statement: ast.AST) -> list[ast.expr]:
    return [node.func for node in _run_now(statement) if isinstance(node, ast.Call)]


def _unguarded(node: ast.stmt, main: bool) -> list[ast.stmt]:
    """The branch of `if __name__ == "__main__"` that runs; any other statement as it is."""
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    if isinstance(node, ast.If) and ast.unparse(node.test) in guards:
        return node.body if main else node.orelse
    return [node]


def _imported_as(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    if isinstance(node, ast.ImportFrom):
        return f"{'.' * node.level}{node.module or ''}.{alias.name}"
    return alias.name if alias.asname else alias.name.partition(".")[0]


def _is_tester(node: ast.AST) -> bool:
    return isinstance(node, _IMPORTS) and any(_imported_as(node, a).partition(".")[0] in _TESTERS for a in node.names)


def _is_star(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.names[0].name == "*"


def _root(node: ast.AST) -> str:
    """`a` for `a.b[0].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
