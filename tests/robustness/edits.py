"""Damage the text of a file at random, and read it back."""

import json
import random
import re
from pathlib import Path

import cudnnfe as fe
from tests.graphs import strides_for
from tests.json_places import places

_NUMBERS = [0, 1, 1, 2, 3, 7, 32, 64, 1000, 4096, 65536, 2**24, 2**30, -1]
_NUMBERS += [2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**40, 2**62]
_JUNK = [None, True, "", "x", "\ud800", "x" * 300, 0.5, 1e308, float("nan"), 10**400, [], {}, [[]]]
ERRATA = json.dumps(
    {
        "version": 1,
        "rules": [
            {
                "operation": "ConvFwd",
                "engine": 0,
                "knob": ["k2=4"],
                "cudnn_version_start": 8000,
                "cudnn_version_end": -1,
                "shape_format": "NCHW",
                "input_shape": [4, 16, -1, -1],
                "filter_shape": [32, 16, 3, 3],
            }
        ],
    }
)


def _change_a_value(text, source):
    document = json.loads(text)
    (node, key), (other, other_key) = source.choices(list(places(document)), k=2)
    if source.random() < 0.15:
        del node[key]
    else:
        borrowed = json.loads(json.dumps(other[other_key]))
        node[key] = source.choice([*source.choices(_NUMBERS, k=3), source.choice(_JUNK), borrowed])
    return json.dumps(document)


def _change_a_number_everywhere(text, source):
    """Sizes then still agree with each other, so the text gets further."""
    old = source.choice(re.findall(r"(?<=[ \[:,])\d+\b", text))
    return re.sub(rf"(?<=[ \[:,]){old}\b", str(source.choice(_NUMBERS)), text)


def _resize(text, source):
    """Give a graph's axes of one or two sizes another, and pack the tensors again."""
    document = json.loads(text)
    tensors = document.get("tensors", {}).values()
    for _ in range(source.choice([1, 2]) if tensors else 0):
        old = source.choice(source.choice(list(tensors))["dimensions"])
        new, shift = source.choice(_NUMBERS), source.choice([0, 1, 2])
        # A convolution's output is two less than its input, and a pooling's is half.
        sizes = {old: new} | [{}, {old - 2: new - 2}, {old // 2: new // 2}][shift]
        for tensor in tensors:
            dims = tensor["dimensions"] = [sizes.get(n, n) for n in tensor["dimensions"]]
            tensor["strides"] = strides_for(dims, len(dims) > 3 and new % 7 > 0)
    return json.dumps(document)


def _change_a_name_everywhere(text, source):
    old = source.choice(re.findall(r"CUDNN_\w+", text) or ["CUDNN_"])
    names = [each.name for each in type(getattr(fe, old, fe.CUDNN_DATA_HALF))]
    return text.replace(old, source.choice(names), source.choice([1, -1]))


def _change_bytes(text, source):
    data = text.encode(source.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
    at = source.randrange(len(data))
    return data[:at] + source.choice([b"", source.randbytes(1) + data[at + 1 :], data[at // 2 :]])


def damaged(text, seed):
    source = random.Random(seed)
    changes = [_change_a_value, _change_a_number_everywhere, _resize] * 2
    changes += [_change_a_name_everywhere, _change_bytes]
    return source.choice(changes)(text if isinstance(text, str) else text.decode(), source)


def read_errata(text, graph):
    Path("errata.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    fe.load_from_config(errata := {}, "errata.json")
    return fe.check_errata(errata, "ConvFwd_eng0_k2=4", None, *filter(None, [graph]), lambda: True)


def read(reader, text, *arguments):
    """Call a reader, which may refuse a text only with one of our own errors."""
    try:
        return reader(text, *arguments)
    except fe.cudnnException:
        raise
    except Exception as error:
        raise SystemError(f"a reader raised {error!r:.200}") from error
