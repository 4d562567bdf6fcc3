"""Write arguments as Python source: mostly of the annotated type, and else anything at all."""

import ast
import enum

import cudnnfe as fe
from tests.robustness import surface

SMALL = [0, 1, 1, 1, 2, 2, 3, 4, 4, 5, 6, 8, 9, 16, 32, 120]
EXTREME = [-1, -7, 255, 2**31 - 1, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, -(2**31), -(2**63)]
REALS = ["0.0", "-0.0", "0.5", "1.0", "-1.0", "1e-320", "1e308", "np.nan", "np.inf", "-np.inf"]
# Any text may be taken for a path, so none leads out of the working folder.
TEXTS = [
    *map(repr, ["", "x", "w", "H200", "a.json", "b.db", "ConvFwd", "ConvFwd_eng0", "{}", "%s%n"]),
    *map(repr, ["a\0b", "\ud800", "é", "heuristics_mode_a", "heuristics_fallback"]),
    "'x' * 70000",
]
CALLABLES = ["fe.AllowAll", "lambda *a: True", "lambda *a: 1 / 0", "lambda *a: [None]", "list"]
AWKWARD = [
    *("None", "None", "True", "False", "2**63", "2**64", "-(10**5000)", "1j", "object()", "..."),
    *("b''", "b'{}'", "b'\\xff'", "bytearray(8)", "memoryview(b'12345678')", "type", "set()"),
    *("[]", "()", "{}", "[None]", "[[1]]", "[1] * 9", "[1] * 300", "{1: None}", "iter([1, 2])"),
    *("range(2**20 + 1)", "Liar(2**70, [])", "np.int8(3)", "np.uint64(2**63)", "np.float16(2)"),
    *("np.array(3)", "np.arange(4)", "np.zeros((2, 2))", "np.zeros(0)", "np.str_('x')"),
    *("fractions.Fraction(1, 3)", "fe.cudnnFraction_t(1, 0)", "ctypes.c_void_p()"),
    *(
        "Number('x')",
        "Number(2, lambda: gc.collect(1))",
        "Liar(4, [1])",
        "Liar(-1, [])",
        "Liar(1, [1] * 99)",
    ),
    *("shrinking([1, 1, 1])", "cuda_array()", "cuda_array(shape=(1,) * 99)"),
    *("cuda_array(strides=(1, 2))", "cuda_array(data=None)", "cuda_array(typestr='')"),
    "pathlib.Path('a.json')",
    "{'rules': [{'operation': 'ConvFwd', 'engine': 0, 'filter_shape': [1, 1, 1, 1]}]}",
]
_LISTS = ("Sequence", "Iterable", "list", "MutableSequence", "tuple")


class Values:
    """`pool` names the live objects by class."""

    def __init__(self, random, pool):
        self.random, self.pool = random, pool

    def integer(self):
        return str(self.random.choice(SMALL if self.random.random() < 0.7 else EXTREME))

    def live(self, kind=object):
        kinds = [each for each, names in self.pool.items() if names and issubclass(each, kind)]
        return self.random.choice(self.pool[self.random.choice(kinds)]) if kinds else "None"

    def member(self, kind):
        name = self.random.choice(list(kind.__members__))
        return f"{surface.enums()[kind]}[{name!r}]"

    def several(self, make):
        count = self.random.choice([0, 1, 1, 2, 2, 2, 3, 4, 4, 4, 5, 8])
        return f"[{', '.join(make() for _ in range(count))}]"

    def anything(self):
        choose = self.random.choice
        return choose(
            [
                *[self.live] * 4,
                *[lambda: choose(AWKWARD)] * 4,
                self.integer,
                lambda: choose(REALS + TEXTS + CALLABLES),
                lambda: self.member(choose(list(surface.enums()))),
                lambda: self.several(choose([self.integer, self.live])),
                lambda: f"{{{choose([self.integer, self.live])()}: {self.anything()}}}",
                lambda: f"impostor({choose(surface.classes())})",
            ]
        )()

    def named(self, name, module):
        if name in ("int", "SupportsIndex"):
            return self.integer()
        if name == "bool":
            return self.random.choice(["True", "False"])
        if name in ("float", "SupportsFloat"):
            return self.random.choice(REALS)
        if name in ("str", "bytes"):
            return self.live(str) if self.random.random() < 0.5 else self.random.choice(TEXTS)
        kind = getattr(module, name, None) or getattr(fe, name, None)
        if isinstance(kind, enum.EnumMeta) and kind in surface.enums():
            return self.member(kind)
        return self.live(kind) if type(kind) is type else self.anything()

    def annotated(self, node, module):
        if self.random.random() < 0.08:
            return self.anything()
        match node:
            case ast.Constant(None):
                return "None"
            case ast.Name(name):
                return self.named(name, module)
            case ast.BinOp(left, _, right):
                return self.annotated(self.random.choice([left, right]), module)
            case ast.Subscript(ast.Name("Callable")):
                return self.random.choice(CALLABLES)
            case ast.Subscript(ast.Name(name), item) if name in _LISTS:
                return self.several(lambda: self.annotated(item, module))
        return self.anything()

    def arguments(self, signature):
        if signature is None or self.random.random() < 0.03:
            return [self.anything() for _ in range(self.random.randrange(4))]
        written, stopped = [], False
        for annotation, optional, keyword in signature.parameters:
            if optional and self.random.random() < 0.7:
                stopped = True
            elif keyword or not stopped:
                value = self.annotated(annotation, signature.module)
                written.append(f"{keyword}={value}" if keyword else value)
        return written
