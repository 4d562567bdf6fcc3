"""Looking names up, and resolving types and declarators."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from tree_sitter import Node

from . import frontend, types
from .code import Expr
from .context import Context, handles
from .scopes import Item, Lazy, Parameter, Record, Scope, Signature
from .syntax import Untranslatable, child, maybe, part, parts, text, unsupported, words
from .types import Type

LIBRARIES = ("std", "at", "torch", "c10", "cudnn_frontend", "nlohmann", "py")
_SPELLINGS = re.compile(r"^(torch|c10)::(?=\w)")
_TEMPLATES = {"std::unordered_map": "map", "std::unordered_set": "set", "std::pair": "tuple"}
_TEMPLATES |= {f"std::{name}": name for name in ("vector", "map", "set", "tuple", "optional")}


class Found(NamedTuple):
    """What a name may be: things that the source declares, or else a library's."""

    meanings: list[Any]
    library: list[str]  # the full names that it could have there
    arguments: list[Node] | None  # of a template
    spelled: str


def _path(node: Node) -> tuple[list[Node | None], Node]:
    """Split `a::b::c`. A leading `::` is None."""
    path: list[Node | None] = []
    while node.type in ("qualified_identifier", "dependent_type", "dependent_name"):
        if node.type == "qualified_identifier":
            path.append(maybe(node, "scope"))
        node = parts(node)[-1]
    if node.type == "nested_namespace_specifier":
        *outer, last = parts(node)
        inner, node = _path(last)
        path += [*outer, *inner]
    return path, node


def _forced(ctx: Context, meaning: Any, name: str) -> Any:
    if not isinstance(meaning, Lazy):
        return meaning
    ctx.run("force", meaning)
    if name not in meaning.meanings:
        raise Untranslatable(f"{name} was not translated: {meaning.problem}")
    return meaning.meanings[name]


def _may_not_hide(ctx: Context, scope: Scope, name: str, meaning: Any) -> bool:
    """Whether a name comes from `using namespace` or from further down, and an outer one exists."""
    user = ctx.frame and ctx.frame.outermost.owner
    first, _ = scope.names.get(name, [(None, None)])[0]
    is_later = (
        isinstance(user, Item)
        and isinstance(first, Item)
        and not getattr(first, "record", None)
        and first.unit is user.unit
        and first.node.start_byte > user.node.start_byte
    )
    outer = (each.own(name, ctx.unit) for each in scope.chain()[1:])
    return (is_later or first is None) and any(each and meaning not in each for each in outer)


def _search(ctx: Context, scopes: list[Scope], node: Node, spelled: str) -> Found:
    arguments = None
    if node.type in ("template_type", "template_function", "template_method"):
        node, arguments = part(node, "name"), parts(part(node, "arguments"))
    name = text(node)
    for scope in scopes:
        if found := scope.own(name, ctx.unit):
            if len(scopes) > 1 and _may_not_hide(ctx, scope, name, found[-1]):
                raise Untranslatable(f"two scopes have a {name}: write which one this is")
            if isinstance(alias := found[-1], Found):  # `using std::cout;`
                return alias._replace(arguments=arguments)
            return Found([_forced(ctx, each, name) for each in found], [], arguments, spelled)
    near = [each for scope in scopes for each, unit in scope.used if unit in (None, ctx.unit)]
    prefixes = [f"{each.library}::" for each in (*scopes, *near) if each.library]
    prefixes += [""] if ctx.root in scopes else []
    return Found([], [_SPELLINGS.sub("at::", each + name) for each in prefixes], arguments, spelled)


def scope_of(ctx: Context, found: Found) -> Scope:
    """Return the namespace, struct or enum that stands before a `::`."""
    meaning = found.meanings[-1] if found.meanings else None
    if isinstance(meaning, Scope):
        return meaning
    if isinstance(meaning, (Record, Type)):
        named = as_type(ctx, found)
        if isinstance(named.entity, Scope):
            return named.entity
        if named.kind == "record":
            return named.entity.members  # type: ignore[no-any-return]
        return Scope(library=named.name.replace("fe.", "cudnn_frontend::").replace(".", "::"))
    if meaning is not None or not found.library:
        raise Untranslatable(f"{found.spelled} is not a namespace")
    known = [each for each in found.library if each in LIBRARIES or frontend.named_type(each)]
    return Scope(library=(known or found.library)[0])


def look_up(ctx: Context, node: Node) -> Found:
    """Find what a name, qualified or not, stands for."""
    path, last = _path(node)
    scopes = ctx.scope.chain()
    for step in path:
        scopes = [scope_of(ctx, _search(ctx, scopes, step, text(step))) if step else ctx.root]
    return _search(ctx, scopes, last, text(node))


def template_argument(ctx: Context, node: Node) -> Type | Expr:
    """Resolve a template's argument. The parser takes any name there for a type."""
    if node.type != "type_descriptor":
        return ctx.expr(node)
    name = part(node, "type")
    if len(parts(node)) == 1 and name.type in ("type_identifier", "qualified_identifier"):
        if (named := type_named(ctx, look_up(ctx, name))) is not None:
            return named
        return ctx.run("name", name)  # type: ignore[no-any-return]
    return ctx.type(node)


def constant(value: Type | Expr) -> int:
    """Return an integer that must be known now."""
    if isinstance(value, Type) or value.value is None:
        raise Untranslatable("a constant is needed here")
    return int(value.value)


def _library_template(ctx: Context, name: str, nodes: list[Node]) -> Type | None:
    if name in _TEMPLATES:
        kind = _TEMPLATES[name]
        if kind != "tuple" and len(nodes) != (2 if kind == "map" else 1):
            raise Untranslatable(f"{name} with its own comparison or allocator has no translation")
        given = tuple(map(ctx.type, nodes))
        if kind == "set" and given[0].is_mutable:
            raise Untranslatable(f"a set of {given[0]} has no translation")
        if kind in ("map", "set") and given[0].kind == "pointer" and given[0].item != types.VOID:
            raise Untranslatable(f"a key of {given[0]} has no translation")
        for each in (x for x in given if x.kind == "record" and x.entity.copies_itself):
            raise Untranslatable(f"{name} copies {each}, which manages its own life")
        if any(each.kind == "owner" and each.entity for each in given):
            raise Untranslatable("a unique_ptr with a deleter must be a variable")
        if kind == "optional" and given[0].is_nullable:
            return Type(kind, "nullable", (Type("tuple", args=given),))
        return Type(kind, args=given)
    if name == "std::array":
        length = constant(template_argument(ctx, nodes[-1]))
        return Type("array", "std::array", (ctx.type(nodes[0]),), length)
    if name == types.UNIFORM:
        return Type("tuple", name, (ctx.type(nodes[0]),) * 2)
    if name == "std::shared_ptr":
        return replace(types.pointer_to(ctx.type(nodes[0])), is_counted=True)
    if name == "std::unique_ptr":
        owned, *deleter = map(ctx.type, nodes)
        return Type("owner", args=(types.pointer_to(owned),), entity=(*deleter, None)[0])
    if types.NAMED.get(name) == types.GUARD:
        return types.GUARD
    return ctx.type(nodes[0]) if name == "std::function" else None


def type_named(ctx: Context, found: Found) -> Type | None:
    """Return the type that a name stands for, if it is one."""
    for meaning in reversed(found.meanings):
        if isinstance(meaning, Record):
            return ctx.run("record type", meaning, found.arguments)  # type: ignore[no-any-return]
        if isinstance(meaning, Type):
            return meaning
    for name in found.library:
        if found.arguments:
            named = _library_template(ctx, name, found.arguments)
        else:
            short = re.sub("^(std|nlohmann)::", "", name)
            named = types.NAMED.get(name) or types.NAMED.get(short) or frontend.named_type(name)
        if named:
            return named
    return None


def as_type(ctx: Context, found: Found) -> Type:
    """Return the type that a name must stand for."""
    if (named := type_named(ctx, found)) is None:
        raise Untranslatable(f"the type {found.spelled} is not known")
    return named


@handles("type", "type_identifier", "qualified_identifier", "template_type", "primitive_type")
@handles("type", "dependent_type", "identifier", "template_function")
def _named(ctx: Context, node: Node) -> Type:
    """Resolve a name. One that is not known, or was not translated, is opaque."""
    found = look_up(ctx, node)
    opaque = Type("opaque", "".join(found.spelled.split()))
    if any(isinstance(each, Record) for each in found.meanings):
        with suppress(Untranslatable):
            return as_type(ctx, found)
        return opaque
    return as_type(ctx, found) if found.meanings else type_named(ctx, found) or opaque


@handles("type", "struct_specifier", "class_specifier", "enum_specifier")
def _elaborated(ctx: Context, node: Node) -> Type:
    if maybe(node, "body"):
        return ctx.run("declare type", node)  # type: ignore[no-any-return]
    return ctx.type(part(node, "name"))


@handles("type", "sized_type_specifier")
def _sized(ctx: Context, node: Node) -> Type:
    given = set(text(node).split()) - {"const"}
    if not given <= {"signed", "unsigned", "char", "short", "int", "long"}:
        raise Untranslatable(f"{text(node)} has no translation")
    bits = 8 if "char" in given else 16 if "short" in given else 64 if "long" in given else 32
    type = Type("int", f"{'u' * ('unsigned' in given)}int{bits}")
    return types.long_long(type) if text(node).count("long") > 1 else type


@handles("type", "placeholder_type_specifier")
def _auto(ctx: Context, node: Node) -> Type:
    if text(node) != "auto":
        raise unsupported(node)
    return types.AUTO


@handles("type", "decltype")
def _decltype(ctx: Context, node: Node) -> Type:
    value = ctx.expr(operand := parts(node)[0])
    is_name = operand.type in ("identifier", "qualified_identifier", "field_expression")
    if value.variable.is_reference if is_name and value.variable else value.shared and not is_name:
        raise Untranslatable("this decltype is a reference: name its type")
    return value.type


@handles("type", "type_descriptor")
def _descriptor(ctx: Context, node: Node) -> Type:
    if (what := declared(ctx, node, maybe(node, "declarator"))).is_reference:
        raise Untranslatable("a reference has no translation in a cast, an alias or a template")
    return what.type


def inner(declarator: Node) -> Node | None:
    """Return the declarator inside another."""
    if "reference" in declarator.type or "parenthesized" in declarator.type:
        return next(iter(parts(declarator)), None)
    return (
        parts(declarator)[0] if "attributed" in declarator.type else maybe(declarator, "declarator")
    )


def innermost(declarator: Node | None, *stop: str) -> Node | None:
    """Return the name that a declarator declares, or the first declarator of a `stop` type."""
    while declarator and declarator.type.endswith("declarator") and declarator.type not in stop:
        if declarator.type == "structured_binding_declarator":
            break
        declarator = inner(declarator)
    return declarator


def declared(
    ctx: Context,
    owner: Node,
    node: Node | None,
    base: Type | None = None,
    until: Node | None = None,
) -> Parameter:
    """Apply a declarator of the declaration `owner` to its type, as far as the node `until`."""
    result = Parameter("", base or ctx.type(part(owner, "type")))
    result.is_const = bool(words(owner) & {"const", "constexpr"})
    while node and node != until and node.type.endswith("declarator"):
        kind, so_far = node.type.removeprefix("abstract_").removesuffix("_declarator"), result.type
        if kind == "structured_binding":
            break
        if kind == "pointer":
            if so_far == types.CHAR and result.is_const:
                result.type = types.CHARS
            elif so_far.kind not in ("auto", "function"):
                result.type = types.pointer_to(so_far)
            result.is_const = "const" in words(node)
        elif kind == "reference":
            result.is_reference = True
        elif kind == "array":
            size = maybe(node, "size")
            length = constant(ctx.expr(size)) if size else None
            result.type = Type("array", args=(so_far,), length=length)
        elif kind == "function":
            signature = Signature(parameters(ctx, node), so_far, result.is_reference)
            result = Parameter("", Type("function", entity=signature))
        node = inner(node)
    is_named = node is not None and node.type != "structured_binding_declarator"
    return replace(result, name=text(node) if node and is_named else "", node=node)


def parameters(ctx: Context, declarator: Node | None) -> list[Parameter]:
    """Read a function's parameters, without their defaults."""
    found, given = [], declarator and maybe(declarator, "parameters")
    if given and child(given, "...", "variadic_parameter_declaration"):
        raise Untranslatable("a variadic function has no translation")
    for node in parts(given):
        each = declared(ctx, node, maybe(node, "declarator"))
        if each.type == types.AUTO:
            raise Untranslatable("an `auto` parameter has no one type")
        if each.type.kind == "array" and not each.type.name and not each.is_reference:
            each.type, each.is_const = types.span_of(each.type.item), False
        by_address = not each.type.is_object and each.type.kind not in ("handle", "tuple", "owner")
        each.is_boxed = each.is_reference and not each.is_const and by_address
        found += [] if each.type == types.VOID else [replace(each, node=node)]
    return found
