"""Calls: choosing among overloads, and passing arguments."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import lt

from tree_sitter import Node

from . import frontend, library, tables, types
from .aliasing import check_moves, may_change
from .code import Expr, listed
from .context import Context, handles
from .conversions import constructed, convert, initial
from .functions import define, parameter_list, signature_of, test_title
from .names import Found, look_up, template_argument, type_named
from .operators import cast
from .places import box, owner_of
from .scopes import Function, Parameter, Scope, Signature
from .source import NO_TYPE, parse_expression
from .syntax import Untranslatable, maybe, part, parts, text, walk
from .templates import instantiate
from .types import Type

_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_BUILT_IN = {"bool", "int", "float", "pointer", "link", "stream"}  # no operator is chosen by these
_EXACT, _PROMOTION, _CONVERSION, _CONSTRUCTION, _NONE = range(5)


def _spelling(parameter: Parameter) -> str:
    return text(parameter.node) if parameter.node else ""


def _differ_in_const(ctx: Context, a: Function, b: Function) -> bool:
    """Whether `const` behind a reference or a pointer could choose between two overloads."""
    pairs = zip(signature_of(ctx, a).parameters, signature_of(ctx, b).parameters, strict=False)
    return any(
        all(each.is_reference or "*" in _spelling(each) for each in pair)
        and len({"const" in _spelling(each) for each in pair}) > 1
        for pair in pairs
    )


def _everywhere(ctx: Context, name: str) -> Iterator[tuple[Function, list[Parameter]]]:
    """Yield a name's functions in all namespaces, but those that no translated value fits."""
    for each in ctx.functions.get(name, ()):
        with suppress(Untranslatable):
            yield each, signature_of(ctx, each).parameters


def _homes(type: Type) -> list[Scope]:
    """List the namespaces that a call searches for an argument of a type."""
    own = type.entity.scope if type.kind == "record" else type.entity
    around = own.chain() if isinstance(own, Scope) else []
    return around + [scope for each in type.args for scope in _homes(each)]


def _has_rival(ctx: Context, found: Found, ranks: list[int], arguments: list[Expr]) -> bool:
    """Whether `using` or an argument may bring in a better overload from another namespace."""
    if not any(ranks):
        return False
    scopes = [used for scope in ctx.scope.chain() for used, _ in scope.used]
    scopes += [scope for each in arguments for scope in _homes(each.type)]
    near = [each for scope in scopes for each in scope.own(found.spelled, ctx.unit)]
    for each, wanted in _everywhere(ctx, found.spelled):
        if each in near and each not in found.meanings and len(wanted) >= len(arguments):
            theirs = [*map(_rank, arguments, wanted)]
            if _NONE not in theirs and any(map(lt, theirs, ranks)):
                return True
    return False


def _rank(value: Expr, wanted: Parameter) -> int:
    """Rank an argument's conversion as C++ does."""
    source, type = value.type, wanted.type
    changes = wanted.is_reference and not wanted.is_const and "&&" not in _spelling(wanted)
    is_tracked = type.kind not in ("object", "opaque", "stream")  # whether it is an lvalue
    if changes and is_tracked and (value.is_const or not value.shared):
        return _NONE
    if source == type or (
        source.kind == "array" and not source.name and types.span_of(source.item) == type
    ):
        return _EXACT
    if wanted.is_boxed:
        return _NONE
    if source.is_number and type.is_number and type.kind != "enum":
        widened = types.DOUBLE if source == types.FLOAT else types.promoted(source)
        return _PROMOTION if widened == type else _CONVERSION
    is_pointer = source.kind in ("pointer", "link", "array", "null") or source == types.CHARS
    if is_pointer and (
        type in (types.BOOL, types.span_of(types.VOID))
        or (source == types.NULL and type.is_nullable)
    ):
        return _CONVERSION
    if frontend.derives(source, type) or (
        source.kind == type.kind == "link" and frontend.derives(source.item, type.item)
    ):
        return _CONVERSION
    if type == frontend.DESCRIPTOR or type.kind == source.kind in ("string", "function", "tuple"):
        return _CONSTRUCTION
    built = type.kind == "optional" or (type.kind == "record" and type.entity.methods)
    return _CONSTRUCTION if built or source == types.BRACES else _NONE


def _count(function: Function) -> int:
    given = parts(parameter_list(function.node))
    return len([each for each in given if text(each) != "void"])


def _is_undeclared(ctx: Context, function: Function) -> bool:
    """Whether a function with no prototype is defined further down, or in another file."""
    unit, caller = function.unit, ctx.frame and ctx.frame.outermost.owner
    if function.record or not all(maybe(each.node, "body") for each in function.twins):
        return False
    if unit is not ctx.unit:
        return unit.place(function.node).file == unit.file
    return isinstance(caller, Function) and caller.node.start_byte < function.node.start_byte


def choose(ctx: Context, found: Found, arguments: list[Expr]) -> Function:
    """Choose the overload that C++ would."""
    functions = [each for each in found.meanings if isinstance(each, Function)]
    if any(each.template is not None and not parts(each.template) for each in functions):
        raise Untranslatable(f"{found.spelled} is specialized, which has no translation")
    ranked = []
    for each in functions:
        if _count(each) < len(arguments) or (found.arguments and not each.template):
            continue
        if each.template and not maybe(each.node, "body"):
            continue
        instance = instantiate(ctx, each, found.arguments, arguments)
        wanted = signature_of(ctx, instance).parameters
        ranks = list(map(_rank, arguments, wanted))
        if all(rest.default for rest in wanted[len(arguments) :]):
            preference = (
                not maybe(each.node, "body"),
                bool(each.template),
                each.unit is not ctx.unit,
            )
            ranked.append((ranks, preference, instance))
    if len(ranked) > 1 and not any(set(each[0]) <= {_EXACT} for each in ranked):
        for _, _, instance in ranked:
            taken = [each.type for each in signature_of(ctx, instance).parameters]
            for type in (*taken, *(each.type for each in arguments)):
                if "the unknown type" in str(type):
                    raise Untranslatable(f"the overload of {found.spelled} depends on {type}")
        ranked = [each for each in ranked if _NONE not in each[0]] or ranked
    best = [
        one
        for one in ranked
        if all(a <= b for other in ranked for a, b in zip(one[0], other[0], strict=True))
    ]
    best.sort(key=lambda each: each[1])
    if best and best[0][1][0]:
        raise Untranslatable(f"{found.spelled} is only declared: add the file that defines it")
    if not best or (best[1:] and best[0][1] == best[1][1]):
        raise Untranslatable(f"no one overload of {found.spelled} fits these arguments")
    ranks, _, function = best[0]
    if any(
        _differ_in_const(ctx, function, other)
        for _, (_, is_template, _), other in best[1:]
        if is_template
    ):
        raise Untranslatable(f"the overload of {found.spelled} depends on what is const")
    if not function.record and _has_rival(ctx, found, ranks, arguments):
        raise Untranslatable(
            f"another namespace has a {found.spelled} too: write which one this is"
        )
    if len(ranked) > 1 and _is_undeclared(ctx, function):
        raise Untranslatable(f"the best overload of {found.spelled} is not declared before this")
    ctx.want(function)
    if signature_of(ctx, function).result == types.AUTO:
        define(ctx, function)
    return function


def _pass(ctx: Context, value: Expr, wanted: Parameter) -> str:
    if value.type.kind == "unknown":
        raise Untranslatable(f"the default of {wanted.name} was not translated: {value.type.name}")
    if wanted.is_boxed:
        if not value.shared or (wanted.is_const and value.type != wanted.type):
            return box(initial(ctx, value, wanted.type).code, wanted.type)
        if value.address is None or value.type != wanted.type:
            raise Untranslatable(f"this cannot be passed by reference as {wanted.name}")
        return value.address()
    return (convert if wanted.is_reference else initial)(ctx, value, wanted.type).code


def _changing(signature: Signature, arguments: list[Expr]) -> list[Parameter]:
    """List the references that are passed as plain values, but whose arguments the call changes."""
    return [
        each
        for value, each in zip(arguments, signature.parameters, strict=False)
        if each.is_reference and not each.is_boxed and value.type == each.type
        if may_change(value, [signature])
    ]


def call(ctx: Context, callee: str, signature: Signature, arguments: list[Expr]) -> Expr:
    """Call a function of the program."""
    wanted = signature.parameters
    rest = wanted[len(arguments) :]
    if len(arguments) > len(wanted) or not all(each.default for each in rest):
        raise Untranslatable(f"{callee} does not take {len(arguments)} arguments")
    defaults = [each.default for each in rest if each.default and not each.has_default]
    given = [_pass(ctx, *each) for each in zip(arguments + defaults, wanted, strict=False)]
    if _changing(signature, arguments + [each.default for each in rest if each.default]):
        raise Untranslatable("the call may change what one of its references refers to")
    check_moves(ctx, signature)
    ctx.effects.append("call")
    ctx.writes.append(signature)
    result = Expr(f"{callee}({', '.join(given)})", signature.result)
    result.shared = signature.returns_reference
    referred = [value for value, each in zip(arguments, wanted, strict=False) if each.is_reference]
    result.sources = [replace(result), *referred]
    return result


def _invoke(ctx: Context, function: Function, arguments: list[Expr], this: str = "self") -> Expr:
    """Call a function, or a second translation of it that follows its references as they change."""
    signature = signature_of(ctx, function)
    if changing := tuple(_changing(signature, arguments)):
        if changing not in function.instances:
            given = [
                replace(each, is_boxed=True, has_default=False) if each in changing else each
                for each in signature.parameters
            ]
            name = ctx.global_name(f"{function.name.strip('_')}_aliased")
            own = replace(signature, parameters=given)
            other = replace(function, name=name, signature=own, lines=[], hoisted=[], guard="")
            own.writes, own.define = None, partial(define, ctx, other)
            other.is_wanted, function.instances[changing] = False, other
            (function.record.methods if function.record else function.hoisted).append(other)
        ctx.want(function := function.instances[changing])
    return call(ctx, _spelled(function, this), signature_of(ctx, function), arguments)


def _spelled(function: Function, this: str = "self") -> str:
    if function.record is None:
        return function.name
    return f"{function.record.name if function.role == 'static' else this}.{function.name}"


@handles("job", "function value")
def _function_value(ctx: Context, found: Found) -> Expr:
    defined = [
        each for each in found.meanings if isinstance(each, Function) and maybe(each.node, "body")
    ]
    defined = [each for each in defined if each.unit is ctx.unit] or defined
    if len(defined) != 1:
        raise Untranslatable(f"{found.spelled} does not name one defined function")
    function = instantiate(ctx, defined[0], found.arguments, [])
    ctx.want(function)
    return Expr(_spelled(function), Type("function", entity=signature_of(ctx, function)))


@handles("job", "method")
def _method(
    ctx: Context, this: Expr, name: str, arguments: list[Expr], given: list[Node] | None = None
) -> Expr:
    found = Found(this.type.entity.members.own(name, ctx.unit), [], given, f"{this.type}::{name}")
    for field, _ in this.type.entity.fields:
        if field in found.meanings:
            return _call_value(ctx, Expr(f"{this.atom}.{field.name}", field.type), arguments)
    return _invoke(ctx, choose(ctx, found, arguments), arguments, this.atom)


@handles("job", "operator")
def _operator(ctx: Context, sign: str, *operands: Expr) -> Expr | None:
    """Call the program's own operator outside a struct, if it has one for these operands."""
    fitting = {}
    for each, wanted in _everywhere(ctx, f"operator{sign}"):
        ranks, pairs = [*map(_rank, operands, wanted)], zip(operands, wanted, strict=False)
        shared = {value.type.kind for value, one in pairs if value.type == one.type}
        if len(wanted) == len(operands) and _NONE not in ranks and shared - _BUILT_IN:
            fitting[each] = max(ranks)
    if not fitting:
        return None
    if _EXACT not in fitting.values():
        raise Untranslatable(f"this may be the program's operator{sign}: give it the exact types")
    found = Found([*fitting], [], None, f"operator{sign}")
    return _invoke(ctx, choose(ctx, found, [*operands]), [*operands])


@handles("job", "call value")
def _call_value(ctx: Context, callee: Expr, arguments: list[Expr]) -> Expr:
    if callee.type.kind == "record":
        return _method(ctx, callee, "operator()", arguments)
    if callee.type == types.GENERATOR and not arguments:
        ctx.effects.append("call")
        return Expr(f"cpp.draw({callee.code})", types.SIZE)
    if callee.type.name == types.UNIFORM and [x.type for x in arguments] == [types.GENERATOR]:
        ctx.effects.append("call")
        return Expr(f"cpp.uniform_int({listed([callee, *arguments])})", callee.type.args[0])
    if not isinstance(callee.type.entity, Signature):
        raise Untranslatable(f"calling {callee.type} has no translation")
    signature, spelled = callee.type.entity, callee.atom
    if signature.writes is None and not signature.define:  # a std::function, which may be empty
        late = any(each.has_effects for each in arguments)  # which come before it throws
        spelled = (
            f"({spelled} or (lambda *_: cpp.value(None)))" if late else f"cpp.value({spelled})"
        )
    return call(ctx, spelled, signature, arguments)


@handles("job", "arguments")
def _reparsed(ctx: Context, source: str) -> list[Expr]:
    offsets, ctx.unit.macro_names = ctx.unit.macro_names, {}
    try:
        return list(map(ctx.expr, parts(part(parse_expression(f"f{source}"), "arguments"))))
    finally:
        ctx.unit.macro_names = offsets


def _of_test(ctx: Context, node: Node, arguments: list[Expr]) -> Expr:
    """Translate Catch2's GENERATE, or the test of a SECTION, which names those around it too."""
    names, outer, depth = [], node, 0
    while outer.parent and outer.type != "function_definition":
        test, depth = maybe(outer := outer.parent, "condition"), depth + 1
        if test and text(test).startswith("(__section("):
            names += parts(part(part(test, "value"), "arguments"))
    is_first = (
        depth == 4 and b"__section" not in (outer.text or b"")[: node.start_byte - outer.start_byte]
    )
    if not (test_title(outer) and (is_first or text(node).startswith("__section"))):
        raise Untranslatable("a SECTION must be in its TEST_CASE, and a GENERATE before any")
    if names:
        return Expr(f"cpp.section({listed(map(ctx.expr, reversed(names)))})", types.BOOL)
    values = (initial(ctx, each, arguments[0].type) for each in arguments)
    return Expr(f"cpp.generate({listed(values)})", arguments[0].type)


@handles("expression", "call_expression")
def _call(ctx: Context, node: Node) -> Expr:
    callee, nodes = part(node, "function"), parts(part(node, "arguments"))
    if callee.type == "field_expression":
        this, name, given = owner_of(ctx, callee), part(callee, "field"), None
        name = parts(name)[0] if name.type == "dependent_name" else name
        if name.type == "template_method":
            name, given = part(name, "name"), parts(part(name, "arguments"))
        arguments = list(map(ctx.expr, nodes))
        if this.type.kind == "record":
            return _method(ctx, this, text(name), arguments, given)
        values = [template_argument(ctx, each) for each in given or ()]
        return library.method(ctx, this, text(name), values, arguments)
    arguments = list(map(ctx.expr, nodes))
    if text(callee) in ("__section", "__generate"):
        return _of_test(ctx, node, arguments)
    if callee.type == "parenthesized_expression" and "identifier" in parts(callee)[0].type:
        callee = parts(callee)[0]  # (T)(x)
    if callee.type not in (
        "identifier",
        "qualified_identifier",
        "template_function",
        "primitive_type",
    ):
        return _call_value(ctx, ctx.expr(callee), arguments)
    if "numeric_limits" in text(callee) and not arguments:
        limited = next(each for each in walk(callee) if each.type == "type_descriptor")
        return tables.limit(ctx.type(limited), text(callee).split("::")[-1].strip())
    found = look_up(ctx, callee)
    if found.arguments and found.spelled.split("<")[0].strip() in _CASTS:
        return cast(ctx, found.arguments[0], arguments[0])
    if type := type_named(ctx, found):
        return constructed(ctx, arguments, type)
    if found.meanings and isinstance(found.meanings[-1], Function):
        return _invoke(ctx, choose(ctx, found, arguments), arguments)
    if found.meanings:
        return _call_value(ctx, ctx.expr(callee), arguments)
    values = [template_argument(ctx, each) for each in found.arguments or ()]
    for full_name in found.library:
        if result := library.function(ctx, full_name, values, arguments):
            return result
    raise Untranslatable(f"{found.spelled} is not known")


@handles("expression", "compound_literal_expression")
def _braced(ctx: Context, node: Node) -> Expr:
    value, type = ctx.expr(part(node, "value")), part(node, "type")
    return value if text(type) == NO_TYPE else convert(ctx, value, ctx.type(type))


@handles("expression", "new_expression")
def _new(ctx: Context, node: Node) -> Expr:
    type, given, size = (
        ctx.type(part(node, "type")),
        maybe(node, "arguments"),
        maybe(node, "declarator"),
    )
    arguments = list(map(ctx.expr, parts(given)))
    if maybe(node, "placement") or (size and (arguments or len(parts(size)) > 1)):
        raise Untranslatable("this form of `new` has no translation")
    if size:
        items = constructed(ctx, [ctx.expr(part(size, "length"))], types.vector_of(type)).code
        return Expr(
            f"cpp.Memory({type.dtype!r}, {items})" if type.is_raw else f"({items})",
            types.span_of(type),
        )
    if given and given.type == "initializer_list":
        return library.new(
            convert(ctx, Expr(listed(arguments), types.BRACES, items=arguments), type)
        )
    return library.new(constructed(ctx, arguments, type))


@handles("expression", "delete_expression")
def _delete(ctx: Context, node: Node) -> Expr:
    return Expr(ctx.expr(parts(node)[0]).code, types.VOID)  # nothing from `new` has a destructor
