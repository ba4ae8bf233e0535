"""The statements with which a reproducer gets at a user's code, without difftest: imports, or a copied excerpt."""

import ast
import builtins
import copy
import importlib.util
import keyword
import re
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from difftest.core.transform import MODES
from difftest.core.user_code import excerpts, files, folders

# Global names that a reproducer uses for itself.
_RESERVED = frozenset(
    {"actual", "again", "args", "backward", "before", "chance", "child", "compiled", "count", "expected", "extension"}
    | {"first", "floats", "fn", "gradient", "inf", "inputs", "kept", "later", "memory", "module", "nan", "outside"}
    | {"own_modules", "program", "python", "quantiles", "run", "said", "saved", "session", "shares_memory", "tested"}
    | {"view", "watch_memory", "x", "Model", *(f"step{number}" for number in range(1, 9))}
    | {"call", "directions", "hermitian_directions", "moved", *MODES}
    | {name for name in vars(builtins) if not name.startswith("_")}
)
# A reproducer's substitute for `Folder`, for when a user's module has the same name as an installed one.
_OWN_MODULES = '''
def own_modules(folders, package, hidden, importers):
    """Lead the project's files to its own `hidden` modules, and everyone else to the installed ones."""
    import builtins, types
    sys.modules.setdefault(package, types.ModuleType(package)).__path__ = folders
    usual = builtins.__import__

    def own_import(name, globals=None, locals=None, fromlist=(), level=0):
        importer, own = (globals or {}).get("__name__", ""), f"{package}.{name.partition('.')[0]}"
        ours = importer.partition(".")[0] in (package, *importers) and (importer != own or "__path__" in globals)
        if level or fromlist == [] or not ours or name.partition(".")[0] not in hidden:
            return usual(name, globals, locals, fromlist, level)
        module = usual(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[own]

    builtins.__import__ = own_import
'''


def importing(root: Path, module: str, file: Path) -> tuple[list[str], str]:
    """The statements that import a module, and the name that they give it."""
    folder = folders.FOLDERS.get(str(root))
    real = folder.real_name(module) if folder else module
    lines = _folder_lines(folder) if folder else _path_lines([str(root)])
    alias = re.sub(r"\W|^(?=\d)", "_", module) + "_module"
    if folder and not files.has_a_name(file, module):
        run = f"{alias} = types.SimpleNamespace(**runpy.run_path({str(file)!r}))"
        return [*lines, "import runpy", "import types", run], alias
    if real != module or not all(part.isidentifier() and not keyword.iskeyword(part) for part in module.split(".")):
        return [*lines, "import importlib", f"{alias} = importlib.import_module({real!r})"], alias
    if module.partition(".")[0] in _RESERVED:
        return [*lines, f"import {module} as {alias}"], alias
    return [*lines, f"import {module}"], module


def copying(statements: Sequence[ast.stmt], name: str, file: Path) -> tuple[list[str], str]:
    """An excerpt of a file as it stands in a reproducer, and what the dotted `name` is called there."""
    root, module = files.place_of(file)
    bound = {own for node in statements for own in excerpts.names_in(node).bound}
    renamer = _Renamer({own: f"{own}_" for own in bound & _RESERVED}, str(file), module.rpartition(".")[0])
    texts = []
    for node in statements:
        text = ast.unparse(renamer.visit(copy.deepcopy(node)))
        texts.append(f"\n{text}\n" if isinstance(node, excerpts.DEFINITIONS) else text)
    imported = {other.partition(".")[0] for _, other in files.imports_in(ast.parse("\n".join(texts)))}
    homes = [str(root) for other in imported if (root / other).is_dir() or (root / f"{other}.py").exists()]
    if homes and str(root) in folders.FOLDERS:
        lines = _folder_lines(folders.FOLDERS[str(root)], ["__main__"])
    else:
        sources = (getattr(sys.modules.get(other), "__file__", None) for other in imported - folders.NEVER_HIDDEN)
        lines = _path_lines(sorted({*homes, *(folders.home_of(source) or "." for source in sources if source)}))
    note = f"# Copied from {ascii(file.name)[1:-1]}. `difftest replay` reads the file as it is now."
    first, dot, rest = name.partition(".")
    return [*lines, note, *texts], renamer.names.get(first, first) + dot + rest


def _folder_lines(folder: folders.Folder, importers: Sequence[str] = ()) -> list[str]:
    """The statements after which a new process imports a folder's modules under their `real_name`s.

    `importers` are further modules whose imports are answered as the folder's own.
    """
    # A kernel may import a sibling only when it is called.
    for file, text in list(folder.sources.items()):
        for _, name in files.imports_in(ast.parse(text)) if file.endswith(".py") else ():
            folder.real_name(name)
    homes = list(dict.fromkeys([*folder.homes.values(), folder.root]))
    hidden = sorted(name for name, real in folder.names.items() if name != real)
    if not hidden:
        return _path_lines(homes, first=not any(map(_hides_a_module, homes)))
    plain = sorted({*folder.names, *importers} - {*hidden})
    call = f"own_modules({homes!r}, {folder.package!r}, {hidden!r}, {plain!r})"
    return [*_path_lines(homes, first=False), _OWN_MODULES, call]


def _path_lines(paths: Sequence[str], first: bool = True) -> list[str]:
    """The statements that put folders on `sys.path`."""
    if not (paths := [path for path in paths if path and not folders.is_installed(path)]):
        return []
    return ["import sys", f"sys.path[:0] = {paths!r}" if first else f"sys.path += {paths!r}"]


def _hides_a_module(folder: str) -> bool:
    """Whether a folder would hide an installed module from torch, if it came first on `sys.path`."""
    names = [path.stem for path in Path(folder).glob("*.py")]
    names += [path.parent.name for path in Path(folder).glob("*/__init__.py")]
    installed = [path for path in sys.path if folders.is_installed(str(path))]
    return any(name in sys.stdlib_module_names or PathFinder.find_spec(name, installed) for name in names)


class _Renamer(ast.NodeTransformer):
    """Rewrites a statement for a reproducer, which has another path, is in no package, and reserves some names."""

    def __init__(self, names: dict[str, str], path: str, package: str) -> None:
        self.names, self._path, self._package = names, path, package

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id == "__file__":
            return ast.Constant(self._path)
        return ast.Name(self.names.get(node.id, node.id), node.ctx)

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Global([self.names.get(name, name) for name in node.names])

    def visit_alias(self, node: ast.alias) -> ast.AST:
        return ast.alias(node.name, self.names.get(node.asname or node.name, node.asname))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), self._package)
        return ast.ImportFrom(module, [self.visit(alias) for alias in node.names], 0)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        methods = [(item, item.name) for item in node.body if isinstance(item, excerpts.FUNCTIONS)]
        node.name = self.names.get(node.name, node.name)
        self.generic_visit(node)
        for method, name in methods:
            method.name = name
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.name = self.names.get(node.name, node.name)
        node.decorator_list = [self.visit(item) for item in node.decorator_list]
        node.returns = node.returns and self.visit(node.returns)
        node.body = [self._inside(node.args).visit(item) for item in node.body]
        node.args = self.visit(node.args)
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return ast.Lambda(self.visit(node.args), self._inside(node.args).visit(node.body))

    def _inside(self, parameters: ast.arguments) -> "_Renamer":
        """Parameters keep their names, since callers may pass them by keyword."""
        own = {node.arg for node in ast.walk(parameters) if isinstance(node, ast.arg)}
        return _Renamer({old: new for old, new in self.names.items() if old not in own}, self._path, self._package)
