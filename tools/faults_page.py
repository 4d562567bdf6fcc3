"""Write docs/faults.md from the catalogue of faults: `python -m tools.faults_page`."""

from pathlib import Path

from cudnnfe.quirks import manual

PAGE = Path(__file__).parent.parent / "docs" / "faults.md"
_HEAD = """# Known faults of cuDNN

<!-- Written by `python -m tools.faults_page`. -->

Some of cuDNN's engines take a graph and then return wrong numbers with success, or fail to run it.
[The check of each plan](checking.md) stops most of them on any GPU. This catalogue, of faults that
were seen on Hopper, says why a plan failed and what to do about it. It also decides where no check can
be made, and for the *elusive* faults, which one run may not show. It is not complete:
[`cudnnfe sweep`](command-line.md#sweep) looks for more.

```python
import cudnnfe as fe

s = fe.Sketch()
s.output("y", s.input("x", [4, 8, 16]) + s.input("bias", [1, 1, 16]))
for fault in fe.known_faults(s, 1, fe.DeviceProperties.named("H200")):  # of engine 1
    print(fault.name, fault.effect, fault.way_round)
```

[The check's page](checking.md#what-happens-to-a-plan-that-fails) says what each call does with a faulty
plan, and [how to get cuDNN as it is](checking.md#turning-it-off).

## On another cuDNN or GPU

A fault that was seen on one cuDNN and GPU may be absent on yours. With a handle, the check decides. With a
profile, other engines are preferred, and a plan with the doubtful one gives a `KnownFaultWarning`.

## From C++

`cudnnfe faults --errata > errata.json` writes rules for the frontend's errata filter. A rule sees a
plan's tag, and no type, stride or setting, so these cover only the few faults that a tag decides.

## Reading the tables

cuDNN numbers engines within a family of graphs. The index is the number after `eng` in a plan's
tag. A *dense* tensor has no gaps between its elements, and to be "taken for dense" is to have its
strides ignored. `cudnnfe faults --example NAME` prints a graph file that has the fault."""  # noqa: E501


def page() -> str:
    """Return the text of the page."""
    return f"{_HEAD}\n\n{manual.page()}\n"


if __name__ == "__main__":
    PAGE.write_text(page())
