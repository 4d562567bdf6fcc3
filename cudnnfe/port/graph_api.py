"""Calls of the graph API, which in C++ return an `error_t` and fill out-parameters."""

from __future__ import annotations

from . import frontend, types
from .code import Expr, listed
from .context import Context
from .conversions import for_library
from .places import note_write
from .syntax import Untranslatable

# Where the out-parameters stand, by the method and the number of its arguments.
_OUT = {
    **{(name, 1): [0] for name in "get_plan_name get_engine_count get_behavior_notes".split()},
    **{(name, 2): [1] for name in ("get_plan_name_at_index", "get_knobs_for_engine")},
    ("get_behavior_notes_for_plan_at_index", 2): [1],
    ("query_tensor_attributes_of_uid", 2): [1],
    ("get_engine_and_knobs_at_index", 3): [1, 2],
    ("get_workspace_size", 1): [0],
    ("get_workspace_size", 5): [1],
    ("get_workspace_size_plan_at_index", 2): [1],
    ("get_workspace_size_plan_at_index", 6): [2],
    **{each: [0] for each in (("serialize", 1), ("serialize", 2), ("to_json", 1))},
}
_FALLIBLE = ("build", "deserialize", "from_json", "status")  # whatever Python's result is


def _store(ctx: Context, out: Expr, value: str) -> str:
    note_write(ctx, out)
    if out.type == types.vector_of(types.Type("object", "fe.Knob")):
        return f"{out.atom}.extend({value})"
    if out.type.is_mutable:
        return f"cpp.assign({out.code}, {f'list({value})' if out.type.kind == 'vector' else value})"
    if out.address is None:
        raise Untranslatable("this out-parameter has no address in Python")
    return f"cpp.store({out.address()}, {value})"


def method(ctx: Context, this: Expr, name: str, arguments: list[Expr]) -> Expr:
    """Translate `this.name(arguments)`."""
    if name.startswith("set_") and name != "set_slices" and len(arguments[0].items or ()) == 1:
        arguments = [x for x in arguments[0].items or () if x.items] or arguments  # {{1, 2}}
    places = _OUT.get((name, len(arguments)), [])
    given = [
        for_library(each, is_scalar=name in ("tensor", "set_compile_time_constant"))
        for i, each in enumerate(arguments)
        if i not in places
    ]
    is_fallible = places or name in _FALLIBLE
    result = frontend.ERROR if is_fallible else frontend.result_of(name, this.type)
    ctx.effects += [] if name.startswith(("get_", "is_")) and not places else ["call"]
    if name == "get_workspace_size_plan_at_index" and not places:
        return Expr(f"cpp.size_or_zero({this.atom}.{name}, {listed(given)})", result)
    if result != frontend.ERROR:
        made = Expr(f"{this.atom}.{name}({listed(given)})", result, root=this.root)
        made.shared = result == this.type and this.shared
        return made
    stores = [
        _store(ctx, arguments[at], f"_[{i}]" if places[1:] else "_") for i, at in enumerate(places)
    ]
    given += [Expr(f"out=lambda _: ({', '.join(stores)})", types.VOID)] * bool(stores)
    return Expr(f"cpp.attempt({listed([Expr(f'{this.atom}.{name}', result), *given])})", result)
