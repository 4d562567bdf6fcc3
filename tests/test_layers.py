"""A package imports only from those above it in the table of docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs" / "architecture.md").read_text(), re.M)
IMPORT = re.compile(r"^\s*from (?:\.\.|cudnnfe\.)([a-z]+)\S* c?import", re.M)
# `to_json` and `from_json` are methods of the graph, and import at their first call.
ALLOWED = {("operations/graph.pyx", "scripting")}


def test_every_package_has_its_place():
    assert sorted(LAYERS) == sorted(x.parent.name for x in ROOT.glob("cudnnfe/*/__init__.py"))


def test_imports_go_one_way():
    upward = {
        (f"{layer}/{source.name}", imported)
        for place, layer in enumerate(LAYERS)
        for source in (ROOT / "cudnnfe" / layer).rglob("*")
        if source.suffix in (".py", ".pyx", ".pxd")
        for imported in IMPORT.findall(source.read_text())
        if imported not in LAYERS[: place + 1]
    }
    assert upward == ALLOWED
