"""A digest of a module and of all that it imports from this package, directly or not."""

import ast
import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


class _Module(NamedTuple):
    digest: bytes
    imported_files: set[str]


class SourceDigests:
    """Parsing is slow, so what each source imports is noted in the folder `notes`, under its content's hash.

    Paths are plain text here, since `Path` would take most of the time.
    """

    def __init__(self, package: Path, notes: Path) -> None:
        self._root, self._package, self._notes = f"{package.parent}/", package.name, notes
        self._modules: dict[str, _Module] = {}
        self._listings: dict[str, set[str]] = {}
        # A note is only as good as the code that took it.
        self._salt = hashlib.sha256(Path(__file__).read_bytes()).digest()

    def of(self, file: str) -> str:
        """The same wherever the package is installed."""
        reached, unread = {file}, [file]
        while unread:
            new = self._module(unread.pop()).imported_files - reached
            reached |= new
            unread += new
        parts = sorted(self._modules[each].digest for each in reached)
        return hashlib.sha256(self._modules[file].digest + b"".join(parts)).hexdigest()[:16]

    def _module(self, file: str) -> _Module:
        if file not in self._modules:
            with open(file, "rb") as stream:
                source = stream.read()
            name = file.removeprefix(self._root) if file.startswith(self._root) else os.path.basename(file)
            digest = hashlib.sha256(os.fsencode(name) + b"\0" + source).digest()
            files = {found for each in self._imports(source, digest) for found in self._files(each, file)}
            self._modules[file] = _Module(digest, files)
        return self._modules[file]

    def _imports(self, source: bytes, digest: bytes) -> list[str]:
        note = f"{self._notes}/{hashlib.sha256(self._salt + digest).hexdigest()[:32]}.json"
        # A note that was cut short, or is still being written, is no JSON.
        with contextlib.suppress(OSError, ValueError), open(note, "rb") as stream:
            return list(json.load(stream))
        names = sorted(set(_imported_names(ast.parse(source).body)))
        with contextlib.suppress(OSError):
            self._notes.mkdir(exist_ok=True)
            Path(note).write_text(json.dumps(names))
        return names

    def _files(self, name: str, importer: str) -> Iterator[str]:
        """Those that a dotted name runs: the `__init__` of each package on the way, and the module."""
        parts = name.lstrip(".").split(".")
        if name.startswith("."):
            yield from self._within(importer.rsplit("/", len(name) - len(name.lstrip(".")))[0], parts)
        elif parts[0] == self._package:
            yield from self._within(self._root + self._package, parts[1:])

    def _within(self, folder: str, parts: list[str]) -> Iterator[str]:
        if folder not in self._listings:
            self._listings[folder] = set(os.listdir(folder)) if os.path.isdir(folder) else set()
        listing = self._listings[folder]
        # `*` may bring any module that the package's `__all__` names.
        names = {entry.removesuffix(".py") for entry in listing} if parts == ["*"] else parts[:1]
        for name in ("__init__", *names):
            if f"{name}.py" in listing:
                yield f"{folder}/{name}.py"
            if name in listing:
                yield from self._within(f"{folder}/{name}", parts[1:])


def _imported_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """`from ..a import b` gives `..a.b`, whether `b` is a module or something in one."""
    for node in nodes:
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                prefix = "." * level + (f"{module}." if module else "")
                yield from (prefix + alias.name for alias in names)
            case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=otherwise):
                yield from _imported_names(otherwise)
            case ast.stmt() | ast.ExceptHandler() | ast.match_case():
                yield from _imported_names(ast.iter_child_nodes(node))
