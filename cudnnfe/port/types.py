"""C++'s types, as far as the translation depends on them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .syntax import Untranslatable, text


@dataclass(frozen=True)
class Type:
    """A type. Its kind decides how Python holds a value:

    | Kind | Python |
    |---|---|
    | bool, int, float, string | the same; a `char` is an int. `entity` marks a `long long`. |
    | enum; choice | an int; a member of one of the frontend's `enum class`es |
    | array, vector; set; map; tuple | a list; a set; a dict; a tuple |
    | bits | an int: CUDA's `__half_raw`, a struct of one number |
    | optional | None or the value, which is in a tuple of one if it may be null itself |
    | pointer | None, or something to index: see `cudnnfe.cpp` |
    | link | a pointer to one object: None or the object itself |
    | cursor, entry | a map's iterator, and the pair that it points to: a `cpp.Pointer` |
    | owner | a `unique_ptr`: a `cpp.Owner`. `entity` is its deleter's type, if it has one. |
    | record | an instance of the struct's class |
    | object; handle | a library's object; a library's value that may be null |
    | opaque | a value of a type that is not known, which is only passed on |
    | function | a callable. `entity` is its Signature. |
    """

    kind: str
    name: str = ""
    args: tuple[Type, ...] = ()
    length: int | None = None
    entity: Any = None
    is_counted: bool = field(default=False, compare=False)  # a shared_ptr
    is_view: bool = field(default=False, compare=False)  # an ArrayRef, or vector<bool>'s element

    def __str__(self) -> str:
        if self.kind == "opaque":
            return f"the unknown type {self.name}"
        inside = f"<{', '.join(map(str, self.args))}>" if self.args else ""
        return f"{self.name or self.kind}{inside}"

    @property
    def item(self) -> Type:
        """The type of an element, or of what is pointed to."""
        if not self.args:
            raise Untranslatable(f"{self} has no elements")
        return self.args[-1]

    @property
    def is_number(self) -> bool:
        """Whether arithmetic applies."""
        return self.kind in ("bool", "int", "float", "enum")

    @property
    def is_raw(self) -> bool:
        """Whether a `cpp.Memory` can hold it."""
        return self.kind in ("bool", "int", "float", "bits")

    @property
    def is_mutable(self) -> bool:
        """Whether Python's value changes in place, so that C++'s copies must be made."""
        is_graph = self.kind == "object" and self.name.startswith("fe.graph.")
        return is_graph or self.kind in ("array", "vector", "set", "map", "record", "stream")

    @property
    def needs_copy(self) -> bool:
        """Whether two names for one Python value could see each other's changes."""
        inside = self.args if self.kind in ("tuple", "optional") else ()
        return self.is_mutable or any(each.needs_copy for each in inside)

    @property
    def held(self) -> frozenset[Type]:
        """This type, and those of all that it holds by value."""
        found, pending = set(), [self]
        while pending:
            if (each := pending.pop()) not in found:
                found.add(each)
                pending += () if each.kind in ("pointer", "link", "owner") else each.args
                pending += (
                    [one.type for one, _ in each.entity.fields] if each.kind == "record" else ()
                )
        return frozenset(found)

    @property
    def parts(self) -> Any:
        """What `cpp.assign` must change in place, for references into a value to stay right."""
        if not self.needs_copy:
            return None
        if self.kind == "optional":
            return self.item.parts
        has_parts = self.kind == "tuple" or (
            self.kind in ("array", "vector") and self.item.needs_copy
        )
        return tuple(each.parts for each in self.args) if has_parts else ()

    @property
    def is_object(self) -> bool:
        """Whether a pointer to one is held as the value itself."""
        return self.is_mutable or self.kind in ("object", "opaque")

    @property
    def is_nullable(self) -> bool:
        """Whether None is a value."""
        return self.kind in ("pointer", "link", "handle", "optional", "cursor", "function", "null")

    @property
    def dtype(self) -> str:
        """NumPy's name for a number's type."""
        if not (self.is_number or self.is_raw):
            raise Untranslatable(f"the bytes of {self} are not known")
        if self.kind == "enum":
            return self.item.dtype if self.args else "int32"
        return "int8" if self == CHAR else self.name

    @property
    def size(self) -> int:
        """`sizeof`."""
        if self.kind == "array" and self.length is not None:
            return self.length * self.item.size
        if self.kind in ("pointer", "link") or self == CHARS:
            return 16 if self.is_counted else 8
        if self.kind == "record":
            end = 0
            for each, _ in self.entity.fields:
                end += -end % each.type.alignment + each.type.size
            return end + -end % self.alignment or 1
        return 1 if self == BOOL else int(self.dtype.lstrip("abfilnotu")) // 8

    @property
    def alignment(self) -> int:
        """`alignof`."""
        if self.kind == "record":
            if "align" in text(self.entity.node) or "packed" in text(self.entity.node):
                raise Untranslatable(f"the layout of {self} is not known")
            return max([1, *(each.type.alignment for each, _ in self.entity.fields)])
        return self.item.alignment if self.kind == "array" else min(self.size, 8)

    @property
    def bounds(self) -> tuple[int, int]:
        """An integer's least and greatest values."""
        if self == BOOL:
            return 0, 1
        count = 1 << 8 * self.size
        return (0, count - 1) if self.dtype[0] == "u" else (-count // 2, count // 2 - 1)


VOID, AUTO, NULL, BRACES = Type("void"), Type("auto"), Type("null"), Type("braces")
NULLOPT = Type("null", "nullopt")
UNKNOWN = Type("unknown")  # of a variable whose declaration was not translated; its name is why
BOOL, CHAR = Type("bool", "bool"), Type("int", "char")
INT, LONG, SIZE = Type("int", "int32"), Type("int", "int64"), Type("int", "uint64")
FLOAT, DOUBLE = Type("float", "float32"), Type("float", "float64")
HALF, BFLOAT = Type("float", "float16"), Type("float", "bfloat16")
STRING, CHARS = Type("string", "string"), Type("string", "const char*")
STREAM, MANIPULATOR, GUARD = Type("stream"), Type("manipulator"), Type("guard")
TENSOR, OPTIONS = Type("object", "at::Tensor"), Type("handle", "at::TensorOptions")


def pointer_to(target: Type) -> Type:
    """Return `target*`."""
    return Type("link" if target.is_object else "pointer", args=(target,))


def span_of(item: Type) -> Type:
    """Return the type of a pointer into an array, even an array of objects."""
    return Type("pointer", args=(item,))


def vector_of(item: Type) -> Type:
    """Return `std::vector<item>`."""
    return Type("vector", args=(item,))


def long_long(like: Type) -> Type:
    """Return `long long` or its unsigned kin. It holds what a `long` does, yet is another type."""
    return Type("int", like.name, entity="long long")


def handle(name: str) -> Type:
    """Return the type of a library's opaque value."""
    return Type("handle", name)


def promoted(number: Type) -> Type:
    """Apply the integer promotions."""
    if not number.is_number:
        raise Untranslatable(f"{number} is not a number")
    if number.kind == "enum":
        return promoted(number.item) if number.args else INT
    return INT if number.kind != "float" and number.size < 4 else number


def common(a: Type, b: Type) -> Type:
    """Apply the usual arithmetic conversions."""
    both = promoted(a), promoted(b)
    wider = max(both, key=lambda each: (each.kind == "float", each.size, each.name[0] == "u"))
    is_longest = wider.kind == "int" and any(each.entity for each in both)
    return long_long(wider) if is_longest else wider


GENERATOR = Type("array", "std::mt19937", (Type("int", "uint32"),), 625)
UNIFORM = "std::uniform_int_distribution"  # the name of a tuple of its two ends


def _named() -> dict[str, Type]:
    table = {
        VOID: "void",
        BOOL: "bool",
        CHAR: "char",
        Type("int", "int8"): "at::DeviceIndex",
        INT: "int cudaError_t cudaError cudaMemcpyKind",
        LONG: "ptrdiff_t ssize_t intptr_t",
        SIZE: "size_t uintptr_t",
        FLOAT: "float",
        DOUBLE: "double",
        HALF: "half __half at::Half",
        BFLOAT: "__nv_bfloat16 nv_bfloat16 at::BFloat16",
        Type("bits", "uint16"): "__half_raw __nv_bfloat16_raw",
        STRING: "string std::string_view",
        STREAM: "std::stringstream std::ostringstream std::ostream",
        TENSOR: "at::Tensor",
        GENERATOR: "std::mt19937",
        Type("vector", args=(LONG,), is_view=True): "at::IntArrayRef",
        Type("object", "threading.Lock"): "std::mutex",
        Type("object", "threading.RLock"): "std::recursive_mutex",
        GUARD: "std::lock_guard std::unique_lock std::scoped_lock",
        Type("object", "std::once_flag"): "std::once_flag",
    }
    for bits in (8, 16, 32, 64):
        table |= {
            Type("int", name): f"{table.get(Type('int', name), '')} {name}_t"
            for name in (f"int{bits}", f"uint{bits}")
        }
    handles = "cudaStream_t cudaEvent_t cudaDeviceProp cudnnHandle_t cudnnBackendDescriptor_t json"
    handles += " cudaGraph_t cudaGraphExec_t cudaGraphNode_t"
    for name in f"{handles} at::TensorOptions at::ScalarType at::MemoryFormat at::Device".split():
        table[handle(name)] = name
    return {name: kind for kind, names in table.items() for name in names.split()}


NAMED = _named()
