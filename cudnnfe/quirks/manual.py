"""The catalogue of faults as a page in Markdown, and as an errata file for C++."""

from typing import Any

from ..model.manual import table
from .catalogue import CATALOGUE
from .fault import KnownFault


def engines_of(fault: KnownFault) -> str:
    """Name the engines at fault."""
    return "all" if fault.engines is None else ", ".join(map(str, sorted(fault.engines)))


def page() -> str:
    """List the faults, a table to each family of operations."""
    families: dict[str, list[tuple[str, ...]]] = {}
    for fault in CATALOGUE:
        family = fault._applies.__globals__["__doc__"].partition(".")[0]  # its file's docstring
        where = engines_of(fault), ", ".join(fault.seen_on)
        effect = fault.effect + " It is elusive." * fault._elusive
        row = f"`{fault.name}`", *where, effect, fault.way_round
        families.setdefault(family, []).append(row)
    head = "Fault", "Engines", "Seen on", "What happens", "Workaround"
    return "\n\n".join(f"## {title}\n\n{table(head, rows)}" for title, rows in families.items())


def errata() -> dict[str, Any]:
    """Write the rules that block only faulty plans. A rule sees a tag, and no type or stride."""
    rules = []
    for fault in CATALOGUE:
        for release in fault.seen_on:
            major, minor = map(int, release.split("."))
            start = major * 10000 + minor * 100
            versions = {"cudnn_version_start": start, "cudnn_version_end": start + 100}
            rules += [
                {"rule_id": fault.name, "operation": tag, "engine": engine, **versions}
                for tag in fault._tags
                for engine in sorted(fault.engines or ())
            ]
    return {"version": 1, "rules": rules}
