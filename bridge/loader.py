"""Finds agents in a folder, where ADK looks for them."""

import ast
import importlib
import importlib.machinery
import importlib.util
import logging
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from callspan.protocols.errors import Failure, SetupError

from .agent import Agent

log = logging.getLogger(__name__)

_NAMES = ("agent", "root_agent")
_ASSIGNMENT = re.compile(rb"^\s*(root_)?agent\s*[:=]", re.MULTILINE)


def load_agents(folder: Path) -> dict[str, Agent | Failure]:
    """Import each app. One that fails is logged, and does not keep the others from serving."""
    if not folder.is_dir():
        raise SetupError(f"There is no folder {folder}. Name the folder that holds your agents.")
    folder = folder.resolve()
    if str(folder) not in sys.path:
        # Last, so that an agent in `email.py` does not replace the standard library's.
        sys.path.append(str(folder))
    importlib.invalidate_caches()
    agents: dict[str, Agent | Failure] = {}
    for path in sorted(folder.iterdir()):
        name = path.name.removesuffix(".py")
        if name.startswith((".", "_")) or name in agents or not _is_app(path):
            continue
        try:
            agents[name] = _load(path, name)
        except (Exception, SystemExit) as error:
            log.error("App %s is not served. %s", name, _describe(error, path))
            agents[name] = Failure("This app failed to load. The server's log says where.")
    return agents


def _is_app(path: Path) -> bool:
    if path.is_dir():
        return (path / "agent.py").is_file() or _assigns_agent(path / "__init__.py")
    return path.suffix == ".py" and _assigns_agent(path)


def _assigns_agent(path: Path) -> bool:
    """Decide without running the file, which may be someone's script."""
    if not path.is_file():
        return False
    source = path.read_bytes()
    try:
        pending: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError):
        return bool(_ASSIGNMENT.search(source))  # Importing it will report the line.
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in _NAMES:
            return True
        is_main_guard = isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
        if not is_main_guard and not isinstance(
            node,
            ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.For | ast.comprehension,
        ):
            pending += ast.iter_child_nodes(node)
    return False


def _load(path: Path, name: str) -> Agent:
    module = _import(path, name)
    if (path / "agent.py").is_file():
        module = importlib.import_module(f"{module.__name__}.agent")
    for attribute in _NAMES:
        if isinstance(found := getattr(module, attribute, None), Agent):
            return found
    raise SetupError("it must set `agent` to a callspan.Agent")


def _import(path: Path, name: str) -> ModuleType:
    """Import under the app's own name, or under a spare one if another module has that."""
    spec = importlib.machinery.PathFinder.find_spec(name, [str(path.parent)])
    if spec is None or "." in name:
        raise SetupError("its name must not hold a dot")
    usual = None if name == "__main__" else importlib.util.find_spec(name)
    if usual and (usual.origin, list(usual.submodule_search_locations or ())) == (
        spec.origin,
        list(spec.submodule_search_locations or ()),
    ):
        return importlib.import_module(name)
    package = f"callspan_agents_{abs(hash(path.parent))}"
    sys.modules.setdefault(package, ModuleType(package)).__path__ = [str(path.parent)]
    return importlib.import_module(f"{package}.{name}")


def _describe(error: BaseException, app: Path) -> str:
    """Name the last line of the user's own code that was involved."""
    if isinstance(error, SetupError):
        return f"{app}: {error}."
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(app.parent)]
    place = f"{own[-1].filename}, line {own[-1].lineno}" if own else str(app)
    return f"{place}: {type(error).__name__}: {error}"
