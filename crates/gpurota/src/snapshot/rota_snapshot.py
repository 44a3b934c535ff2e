"""Makes Python import a snapshot's copy of a project, where an editable install names the original.

Rota puts this file into each snapshot. It runs as the job's Python starts, after the .pth files.
"""

from __future__ import annotations

import importlib
import os
import site
import sys

# Importing `typing` would slow every start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any


def redirect(project_path: bytes, copy_path: bytes) -> None:
    """Point the search path and the editable installs' finders at the copy."""
    project, copy = os.fsdecode(project_path), os.path.realpath(os.fsdecode(copy_path))

    def in_copy(path: str) -> str:
        real = os.path.realpath(path)
        if not os.path.isabs(path) or not is_inside(real, project) or is_inside(real, copy):
            return path
        relative = os.path.relpath(real, project)
        # An environment that lies in the project is not its code.
        if "site-packages" in relative.split(os.sep):
            return path
        return os.path.normpath(os.path.join(copy, relative))

    sys.path[:] = [in_copy(entry) for entry in sys.path]
    # Setuptools keeps its paths in two tables of a generated module.
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable___"):
            packages, namespaces = getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})
            packages.update({package: in_copy(path) for package, path in packages.items()})
            for paths in namespaces.values():
                paths[:] = [in_copy(path) for path in paths]
    finders: list[Any] = sys.meta_path
    for position, finder in enumerate(finders):
        if "editable" in str(getattr(finder, "__module__", "")):
            finders[position] = RedirectedFinder(finder, in_copy)


def is_inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


class RedirectedFinder:
    """Stands in for the finder of an editable install, and moves what that finds to the copy."""

    def __init__(self, finder: object, in_copy: Callable[[str], str]) -> None:
        self.finder: Any = finder
        self.in_copy = in_copy

    def __getattr__(self, name: str) -> object:
        return getattr(self.finder, name)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec: ModuleSpec | None = self.finder.find_spec(name, path, target)
        if spec is None or spec.origin is None or self.in_copy(spec.origin) == spec.origin:
            return spec
        folders = spec.submodule_search_locations
        return importlib.import_module("importlib.util").spec_from_file_location(  # type: ignore[no-any-return]
            name,
            self.in_copy(spec.origin),
            submodule_search_locations=None if folders is None else [self.in_copy(folder) for folder in folders],
        )


def add_layer(own_path: bytes, below_path: bytes) -> None:
    """Give the snapshot's venv the packages of the user's own venv."""
    own, below = os.fsdecode(own_path), os.fsdecode(below_path)
    if below in sys.path:
        return
    site.addsitedir(below)
    if below not in sys.path or not os.path.isdir(below):
        return
    # The snapshot's venv may have copies of the packages' records. The originals describe the packages better,
    # so they come first, unless the job has installed another version of some package.
    shared = set(os.listdir(own)) & set(os.listdir(below))
    if own in sys.path and all(name.endswith((".dist-info", ".pth")) or name.startswith("_") for name in shared):
        sys.path.remove(below)
        sys.path.insert(sys.path.index(own), below)


def run_next_sitecustomize(own_file: str) -> None:
    """Run the `sitecustomize` that the snapshot's has hidden, if there is one."""
    folder = os.path.dirname(own_file)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    own = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)
