import ast
import shutil

import pytest

from streamnb.core.source_digest import SourceDigests

MODULES = ("__init__", "a", "b", "sub/__init__", "sub/c", "sub/d", "sub/deep/__init__", "sub/deep/e")
KERNELS = "sub/kernels"


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "checkout/pack"
    (package / "sub/deep").mkdir(parents=True)
    write(package, dict.fromkeys(MODULES, ""))
    return package


def write(package, sources):
    for module, source in sources.items():
        (package / f"{module}.py").write_text(source + "\n")


def digest(package, module=KERNELS):
    """As a new process finds it."""
    return SourceDigests(package, package.parent / "notes").of(f"{package}/{module}.py")


def noticed(package, module=KERNELS):
    """The modules in which an edit changes the digest."""
    found = set()
    for edited in MODULES:
        before = digest(package, module)
        with (package / f"{edited}.py").open("a") as file:
            file.write("LIMIT = 2\n")
        if digest(package, module) != before:
            found.add(edited)
    return found


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import pack", "__init__"),
        ("import os, pack.a as first, pack.b", "__init__ a b"),
        ("import pack.sub.deep.e", "__init__ sub/__init__ sub/deep/__init__ sub/deep/e"),
        ("from pack import a, b", "__init__ a b"),
        ("from pack.a import b", "__init__ a"),
        ("from pack.sub import LIMIT", "__init__ sub/__init__"),
        ("from pack.sub import (  # both\n    c as x,\n    d,\n)", "__init__ sub/__init__ sub/c sub/d"),
        ("x = 1; from \\\n    pack.a import *", "__init__ a"),
        ("from pack.sub import *", "__init__ sub/__init__ sub/c sub/d sub/deep/__init__"),
        ("from . import c, d", "sub/__init__ sub/c sub/d"),
        ("from .deep.e import LIMIT", "sub/__init__ sub/deep/__init__ sub/deep/e"),
        ("from ..a import LIMIT", "__init__ a"),
        ("try:\n    import pack.a\nexcept ImportError:\n    import pack.b", "__init__ a b"),
        (
            "class A:\n    def f():\n        match 1:\n            case 1:\n                import pack.a",
            "__init__ a",
        ),
        ("if TYPE_CHECKING:\n    import pack.a\nelse:\n    import pack.b", "__init__ b"),
        ('"""\nfrom pack.a import LIMIT\n"""\n# import pack.b', ""),
        ("import a, package.a\nfrom other.pack import b", ""),
    ],
)
def test_an_edit_is_noticed_in_just_what_is_imported(package, source, expected):
    write(package, {KERNELS: source})
    assert noticed(package) == set(expected.split())


@pytest.mark.parametrize("module", ["a", "b", "sub/__init__", "sub/c"])
def test_imports_are_followed_through_packages_and_round_cycles(package, module):
    cycle = {"a": "import pack.b", "b": "from pack.sub import f", "sub/__init__": "from .c import f"}
    write(package, cycle | {"sub/c": "from .. import a"})
    assert noticed(package, module) == {"__init__", "a", "b", "sub/__init__", "sub/c"}


def test_swapped_sources_and_a_new_module_are_noticed(package):
    write(package, {KERNELS: "from pack import a, b, new", "a": "LIMIT = 1", "b": "LIMIT = 2"})
    seen = {digest(package)}
    for edit in ({"a": "LIMIT = 2", "b": "LIMIT = 1"}, {"new": ""}):
        write(package, edit)
        seen.add(digest(package))
    assert len(seen) == 3


def test_a_copy_elsewhere_has_the_same_digest(package, tmp_path):
    write(package, {KERNELS: "from . import c\nimport pack.a"})
    assert digest(shutil.copytree(package, tmp_path / "else/where/pack")) == digest(package)


def test_a_source_is_parsed_again_only_if_its_note_is_damaged(package, monkeypatch):
    write(package, {KERNELS: "from pack import a, b"})
    first, parsed, parse = digest(package), [], ast.parse
    monkeypatch.setattr(ast, "parse", lambda *given, **named: parsed.append(given) or parse(*given, **named))
    assert (digest(package), len(parsed)) == (first, 0)
    for note in package.parent.glob("notes/*"):
        note.write_bytes(note.read_bytes()[:-1])
    assert (digest(package), len(parsed)) == (first, 4)


def test_notes_that_cannot_be_written_are_done_without(package):
    write(package, {KERNELS: "import pack.a"})
    (package.parent / "notes").touch()
    assert noticed(package) == {"__init__", "a"}
