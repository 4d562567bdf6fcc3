"""Making a value of a type: from nothing, from another type, from braces, or as a copy."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from . import code, frontend, types
from .code import Expr, listed
from .context import Context
from .scopes import Signature
from .support import numbers
from .syntax import Untranslatable, child
from .types import Type

_EMPTY = {"bool": "False", "int": "0", "float": "0.0", "enum": "0", "vector": "[]", "set": "set()"}
_EMPTY |= {"bits": "0", "stream": "cpp.Stream()"}


def _is_plain_key(key: Type) -> bool:
    return not key.is_mutable and all(map(_is_plain_key, key.args if key.kind == "tuple" else ()))


def _mapping(ctx: Context, type: Type, pairs: str) -> str:
    if _is_plain_key(key := type.args[0]):
        return f"dict({pairs})" if pairs else "{}"
    if key.kind == "record":
        ctx.run("want method", key.entity, "operator<")
    return f"cpp.SortedMap({pairs})"


def zero(ctx: Context, type: Type) -> Expr:
    """Make the value that `T{}` has. A variable that C++ leaves uninitialized gets it too."""
    if type == types.GENERATOR:
        return Expr("cpp.mt19937()", type)
    if type.name == types.UNIFORM:
        raise Untranslatable(f"{type.name} needs both its ends")
    if type.kind == "array" and type.length is not None:
        item = zero(ctx, type.item).code
        if type.item.is_mutable or "(" in item:
            return Expr(f"[{item} for _ in range({type.length})]", type)
        return Expr(f"[{item}] * {type.length}", type, code.PRODUCT)
    if type.kind == "record":
        return ctx.run("construct", type, [], False)  # type: ignore[no-any-return]
    if type.kind == "owner":
        return _owner(ctx, type, Expr("None", types.NULL))
    if type.kind == "tuple":
        return braced(ctx, [zero(ctx, each) for each in type.args], type)
    if type.kind == "map":
        return Expr(_mapping(ctx, type, ""), type)
    if type.kind in ("enum", "choice") and type.name.startswith("fe."):
        return Expr(f"{type.name}(0)", type, value=0)
    if type.kind in _EMPTY:
        return Expr(_EMPTY[type.kind], type, value=0 if type.is_number else None)
    if type == types.STRING:
        return Expr('""', type)
    if type == types.OPTIONS:
        return Expr("{}", type)
    is_made = (
        re.search(r"Builder|Lock|^fe\.graph\.", type.name)
        or type.name in frontend.SHARED_WITH_GRAPHS
    )
    if type.kind == "object" and is_made:
        return Expr(f"{type.name.removesuffix('_v8')}()", type)
    if type.name == "std::once_flag":
        return Expr("[]", type)
    if type.is_nullable or type.kind in ("object", "string"):
        return Expr("None", type)
    raise Untranslatable(f"making a value of {type} has no translation")


def _owner(ctx: Context, type: Type, pointer: Expr, *deleter: Expr) -> Expr:
    """Make a `unique_ptr`."""
    deleter = deleter or ((zero(ctx, type.entity),) if type.entity else ())
    for each in deleter:
        if each.type.kind == "record":
            ctx.run("want method", each.type.entity, "operator()")
    return Expr(f"cpp.Owner({listed([convert(ctx, pointer, type.item), *deleter])})", type)


def _copy(source: str, type: Type, depth: int = 0) -> str:
    each = f"_{depth}"
    if not type.needs_copy:
        return source
    if type.kind in ("record", "object"):
        if type.entity and (type.entity.has_destructor or type.entity.copies_itself):
            raise Untranslatable(f"copying {type}, which manages its own life, has no translation")
        return f"copy.copy({source})"
    if type.kind == "optional":
        return f"(None if {source} is None else {_copy(source, type.item, depth)})"
    if type.kind == "tuple":
        copies = (_copy(f"{source}[{i}]", item, depth) for i, item in enumerate(type.args))
        return f"({', '.join(copies)},)"
    if type.kind == "map":
        maker = "dict" if _is_plain_key(type.args[0]) else "cpp.SortedMap"
        pair = _copy(each, Type("tuple", args=type.args), depth + 1)
        return f"{maker}({pair} for {each} in {source}.items())"
    if type.item.needs_copy:
        return f"[{_copy(each, type.item, depth + 1)} for {each} in {source}]"
    return f"{'set' if type.kind == 'set' else 'list'}({source})"


def _emptied(value: Expr) -> Iterator[str]:
    """Yield the code that leaves a value as a move does, where C++ says how."""
    type = value.type
    if type.kind in ("vector", "set", "map") and not type.is_view:
        yield f"{value.atom}.clear()"
    elif type.is_counted or type.kind == "owner":
        if not value.address:
            raise Untranslatable("moving from this has no translation")
        yield f"cpp.store({value.address()}, {'None' if type.is_counted else 'cpp.Owner()'})"
    elif type.kind == "record":
        for field, _ in type.entity.fields:
            yield from _emptied(code.attribute(value.atom, field.name, field.type))
    elif type.kind == "tuple" or (type.kind == "array" and type.item.needs_copy):
        for i, each in enumerate(type.args * (type.length or 1)):
            item = code.element(value.atom, str(i), each)
            yield from _emptied(item if type.kind == "array" else replace(item, address=None))
    elif type.kind == "optional":
        inside = _emptied(replace(value, type=type.item))
        yield from (f"{value.atom} is None or {each}" for each in inside)


def copied(value: Expr) -> Expr:
    """Return a value that nothing else refers to. What is moved from is left empty."""
    moves = value.is_moved and any(_emptied(value))
    if not (moves or (value.shared and value.type.needs_copy)):
        return value
    once = Expr("_", value.type) if value.has_effects else value
    made = _copy(once.atom, value.type)
    made = f"({made}, {', '.join(_emptied(once))})[0]" if moves else made
    return Expr(f"(lambda _: {made})({value.code})" if value.has_effects else made, value.type)


def initial(ctx: Context, value: Expr, type: Type, *, explicit: bool = False) -> Expr:
    """Return what a new object of a type holds when it is initialized with a value."""
    value = convert(ctx, value, type, explicit=explicit)
    return replace(value, type=type) if type.is_view else copied(value)


def condition(value: Expr) -> Expr:
    """Return code whose truth in Python is the value's in C++."""
    if value.type.is_number:
        return value
    if value.type == types.CHARS and value.literal is not None:
        return Expr("True", types.BOOL)
    if value.type.kind == "owner":
        return Expr(f"{value.atom}.pointer is not None", types.BOOL, code.COMPARE)
    if value.type.is_nullable or value.type == types.CHARS:
        return Expr(f"{value.at(code.BIT_OR)} is not None", types.BOOL, code.COMPARE)
    raise Untranslatable(f"{value.type} is neither true nor false")


def narrowed(value: Expr, type: Type) -> Expr:
    """Wrap or round a number that Python has computed exactly."""
    known = None if value.value is None else numbers.narrow(type.dtype, value.value)
    if known is not None and repr(known) == repr(value.value):
        return replace(value, type=type)
    return Expr(f"cpp.narrow({type.dtype!r}, {value.code})", type, value=known)


def _rvalue(value: Expr, type: Type) -> Expr:
    return Expr(value.code, type, value.precedence, value.value, value.limits, value.literal)


def _to_number(value: Expr, type: Type) -> Expr:
    source, known = value.type, value.value
    if type == types.BOOL:
        if known is not None:
            return Expr(str(bool(known)), type, value=int(bool(known)))
        return Expr(f"bool({value.code})", type)
    if type.kind == "float":
        is_wide = source.kind != "float" and max(map(abs, value.bounds)) > 2**53
        if is_wide and type != types.DOUBLE:
            return narrowed(value, type)  # through a double, it would be rounded twice
        if source.kind != "float":
            is_digits = value.code.lstrip("-").isdigit() and known is not None
            value = Expr(
                f"float({value.code})", types.DOUBLE, value=None if known is None else float(known)
            )
            value = code.number(value.value or 0.0, types.DOUBLE) if is_digits else value
        widens = type == types.DOUBLE or (source.kind == "float" and source.size < type.size)
        return _rvalue(value, type) if widens else narrowed(value, type)
    if source.kind == "float":  # out of range, C++ leaves it undefined
        finite = known is not None and math.isfinite(known)
        return Expr(f"int({value.code})", type, value=int(known or 0) if finite else None)
    (low, high), (least, most) = value.bounds, type.bounds
    if source == types.BOOL:
        return Expr(f"int({value.code})", type, value=known, limits=(0, 1))
    if least <= low and high <= most:
        return replace(_rvalue(value, type), limits=(low, high))
    return narrowed(value, type)


def _to_pointer(value: Expr, type: Type, explicit: bool) -> Expr | None:
    source = value.type
    if source.kind == "array" and not source.name:
        source = types.span_of(source.item)
    if source.kind not in ("pointer", "link"):
        is_address = explicit and source.kind == "int" and type.kind == "pointer"
        return Expr(f"{value.at(code.AND)} or None", type, code.OR) if is_address else None
    is_address = source.kind == "pointer" or source.item.kind == "opaque"
    is_upcast = source.kind == type.kind and frontend.derives(source.item, type.item)
    if source == type or is_upcast or (is_address and type == types.span_of(types.VOID)):
        return replace(_rvalue(value, type), pointee=value.pointee)
    if explicit and source.kind == type.kind == "pointer":
        if source.item.kind == type.item.kind == "pointer":  # (void**)&p
            return _rvalue(value, type)
        is_alike = source.item.is_raw and source.item.size == type.item.size
        whole = value.root.type if value.root else types.VOID
        if not is_alike and whole.kind in ("array", "vector") and whole.item == source.item:
            raise Untranslatable(f"reading an array as {type.item} has no translation")
        held = f", {source.item.dtype!r}" if is_alike else ""
        return Expr(f"cpp.cast({value.code}, {type.item.dtype!r}{held})", type)
    if source.item == type.item:
        raise Untranslatable(f"a pointer to {type.item} is used both as one object and as an array")
    return None


def _to_choice(value: Expr, type: Type, explicit: bool) -> Expr | None:
    if value.type.name == type.name:
        return _rvalue(value, type)
    return Expr(f"{type.name}({value.code})", type) if explicit and value.type.is_number else None


def _from_choice(ctx: Context, value: Expr, type: Type) -> Expr:
    if value.type == frontend.DATA_TYPE_NUMBER and type.name == "fe.cudnnDataType_t":
        return Expr(f"{type.name}['CUDNN_DATA_' + {value.atom}.name]", type)
    return convert(
        ctx, Expr(f"{value.atom}.value", types.INT, value=value.value), type, explicit=True
    )


def _check_callable(given: Signature | None, wanted: Signature | None) -> None:
    """Refuse a function whose arguments or result a `std::function` would have to convert."""
    if given is None or wanted is None:
        return
    for own, other in zip(given.parameters, wanted.parameters, strict=False):
        copies = other.is_reference and not own.is_reference and own.type.needs_copy
        if own.type != other.type or own.is_boxed != other.is_boxed or copies:
            raise Untranslatable(f"a function of {own.type} is used as one of {other.type}")
    if wanted.result not in (given.result, types.VOID):
        raise Untranslatable(f"a function that gives {given.result} must give {wanted.result}")


def convert(ctx: Context, value: Expr, type: Type, *, explicit: bool = False) -> Expr:
    """Convert as C++ does, or as a cast does if `explicit`. The result may still be shared."""
    source, result = value.type, None
    if source == types.BRACES:
        return braced(ctx, value.items or [], type)
    if source == type or type == types.AUTO:
        return value
    if type.kind == source.kind == "function":
        _check_callable(source.entity, type.entity)
    if source.kind == "entry":  # of a map
        items = [Expr(f"{value.atom}.key", source.args[0], shared=True)]
        items.append(code.target(value.atom, source.item))
        result = (
            braced(ctx, items, type) if type.kind == "tuple" and not value.has_effects else None
        )
    elif frontend.derives(source, type):
        result = replace(value, type=type)
    elif type.kind == "choice":
        result = _to_choice(value, type, explicit)
    elif source.kind == "choice" and type.is_number:
        result = _from_choice(ctx, value, type)
    elif type.kind == "enum" and source.is_number and explicit:
        whole = _to_number(value, type.item if type.args else types.INT)
        is_ours = type.name.startswith("fe.")
        result = Expr(f"{type.name}({whole.code})", type) if is_ours else _rvalue(whole, type)
    elif type.is_number and source.is_number and type.kind != "enum":
        result = _to_number(value, type)
    elif type == types.BOOL:
        result = condition(value)
    elif type.kind == "optional":
        if source != types.NULLOPT:
            value = braced(ctx, [value], type.item) if type.name else convert(ctx, value, type.item)
        result = _rvalue(copied(value), type)
    elif (type.is_nullable or type == types.CHARS) and (source == types.NULL or value.code == "0"):
        result = Expr("None", type)
    elif type.kind in ("pointer", "link"):
        result = _to_pointer(value, type, explicit)
    elif type.kind == source.kind in ("string", "function") or (
        type == frontend.DESCRIPTOR and source.name == "fe.EngineConfig_v8"
    ):
        result = _rvalue(value, type)
    elif type.kind == "owner" and source == types.NULL:
        result = zero(ctx, type)
    elif type.kind == source.kind == "tuple" and len(type.args) == len(source.args):
        items = [Expr(f"_0[{i}]", each, shared=True) for i, each in enumerate(source.args)]
        result = braced(ctx, value.items or items, type)
        if not value.items:
            result = Expr(f"(lambda _0: {result.code})({value.code})", type)
    elif type == types.OPTIONS and source.name in ("at::ScalarType", "at::Device"):
        key = "device" if source.name == "at::Device" else "dtype"
        result = Expr(f"{{{key!r}: {value.code}}}", type)
    elif type.kind == "record":
        constructors = type.entity.members.own("()", ctx.unit)
        if not explicit and any(child(x.node, "explicit_function_specifier") for x in constructors):
            raise Untranslatable(
                f"{type} has an explicit constructor: name the type to convert to it"
            )
        result = ctx.run("construct", type, [value], False)
    if result is None:
        raise Untranslatable(f"converting {source} to {type} has no translation")
    return result


def braced(ctx: Context, items: list[Expr], type: Type) -> Expr:
    """Translate `T{items}`."""
    if len(items) == 1 and items[0].type == type:
        return copied(items[0])
    if type.kind == "record":
        return ctx.run("construct", type, items, True)  # type: ignore[no-any-return]
    if not items:
        return zero(ctx, type)
    if type == types.GENERATOR:
        return Expr(f"cpp.mt19937({listed(initial(ctx, x, types.SIZE) for x in items)})", type)
    if type.kind == "array" and type.name and items[0].items and not type.item.is_mutable:
        is_doubled = len(items) == 1 and type.item.kind not in ("tuple", "handle")
        items = items[0].items if is_doubled else items  # std::array<int, 2>{{1, 2}}
    if type.kind in ("array", "vector", "set"):
        values = listed(initial(ctx, each, type.item) for each in items)
        if type.kind != "array":
            return Expr(f"{{{values}}}" if type.kind == "set" else f"[{values}]", type)
        type = replace(type, length=type.length or len(items))
        if missing := (type.length or 0) - len(items):
            rest = zero(ctx, replace(type, length=missing))
            return Expr(f"[{values}] + {rest.code}", type, code.SUM)
        return Expr(f"[{values}]", type)
    if type.kind == "map":
        pairs = [initial(ctx, each, Type("tuple", args=type.args)) for each in items]
        return Expr(_mapping(ctx, type, f"reversed([{listed(pairs)}])"), type)  # the first wins
    if type.kind == "tuple" and len(items) == len(type.args):
        values = listed(initial(ctx, *each) for each in zip(items, type.args, strict=True))
        return Expr(f"({values}{',' * (len(items) == 1)})", type)
    if type == frontend.FRACTION:
        return Expr(
            f"{type.name}({listed(initial(ctx, each, types.LONG) for each in items)})", type
        )
    if type == types.STRING and items[0].type.is_number:
        raise Untranslatable("a string of characters in braces has no translation")
    return constructed(ctx, items, type)


def constructed(ctx: Context, items: list[Expr], type: Type) -> Expr:
    """Translate `T(items)`."""
    first = items[0].type if items else None
    is_listed = type.kind == "tuple" or type == types.GENERATOR
    if first is None or is_listed or (first == type and len(items) == 1):
        return braced(ctx, items, type)
    if type.kind == "record":
        return ctx.run("construct", type, items, False)  # type: ignore[no-any-return]
    if type.kind == "object" and type.name.startswith("fe."):
        given = listed(for_library(each, is_scalar="Tensor_attr" in type.name) for each in items)
        return Expr(f"{type.name.removesuffix('_v8')}({given})", type)
    if type.kind == "owner" and first.kind != "owner":
        return _owner(ctx, type, *items)
    if type.kind == "vector" and first.is_number and len(items) <= 2:
        fill = initial(ctx, items[1], type.item) if items[1:] else zero(ctx, type.item)
        items = [_length(ctx, items[0]), *items[1:]]
        if not type.item.needs_copy:
            return Expr(f"[{fill.code}] * {items[0].at(code.UNARY)}", type, code.PRODUCT)
        if items[1:]:
            each = copied(Expr("_", type.item, shared=True)).code
            return Expr(f"[{each} for _ in [{fill.code}] * {items[0].at(code.UNARY)}]", type)
        return Expr(f"[{fill.code} for _ in range({items[0].code})]", type)
    if type.kind in ("vector", "set") and len(items) == 2 and not type.is_view:
        return collected(ctx, between(*items), type)
    if type == types.STRING and len(items) == 2 and first.is_number:
        count = _length(ctx, items[0]).atom
        return Expr(f"{as_text(items[1]).atom} * {count}", type, code.PRODUCT)
    if len(items) == 1:
        return initial(ctx, items[0], type, explicit=True)
    raise Untranslatable(f"this constructor of {type} has no translation")


def _length(ctx: Context, size: Expr) -> Expr:
    size = convert(ctx, size, types.LONG) if size.type.kind != "int" else size
    return size if size.bounds[0] >= 0 else Expr(f"cpp.length({size.code})", types.SIZE)


def between(first: Expr, last: Expr) -> Expr:
    """Return the elements from one iterator to another. It need not be a list."""
    if first.type.kind not in ("pointer", "array") or last.type.kind != "pointer":
        raise Untranslatable(f"a range of {first.type} has no translation")
    whole = last.code == f"cpp.Pointer({first.code}, len({first.code}))"
    some = f"cpp.between({first.code}, {last.code})"
    return Expr(first.atom if whole else some, types.vector_of(first.type.item), shared=True)


def collected(ctx: Context, items: Expr, type: Type) -> Expr:
    """Make a vector or a set of some elements, each converted."""
    each = initial(ctx, Expr("_", items.type.item, shared=True), type.item).code
    made = items.code if each == "_" else f"{each} for _ in {items.code}"
    return Expr(f"{'set' if type.kind == 'set' else 'list'}({made})", type)


def as_text(value: Expr) -> Expr:
    """Return a string or a character as a Python string."""
    if value.type.kind == "string":
        return value
    if value.type.kind != "int":
        raise Untranslatable(f"{value.type} is not text")
    if value.literal is not None:
        return Expr(repr(value.literal), types.STRING, literal=value.literal)
    return Expr(f"chr({_to_number(value, types.CHAR).code})", types.STRING)  # it raises past ASCII


def for_library(value: Expr, *, is_scalar: bool = False) -> Expr:
    """Return an argument for cudnnfe or PyTorch. A number that `is_scalar` keeps its C++ type."""
    if is_scalar and value.type.is_number:
        return Expr(f"np.array({value.code}, {types.promoted(value.type).dtype!r})", value.type)
    if value.type.kind == "enum" and not value.type.name.startswith("fe."):
        return Expr(f"int({value.code})", types.INT)
    if value.type == types.vector_of(Type("int", "uint8")):
        return Expr(f"bytes({value.code})", value.type)
    if value.type == types.BRACES:
        return Expr(f"[{listed(map(for_library, value.items or []))}]", types.BRACES)
    if value.type.kind in ("record", "owner", "void", "opaque"):
        raise Untranslatable(f"the library does not take {value.type}")
    return value
