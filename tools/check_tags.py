"""Check that each record of a C++ sample has a sample of its name, with the same graph tags."""

import json
import sys
from pathlib import Path

from samples.harness.catalog import all_samples
from samples.harness.report import attempt
from samples.harness.run import Run


def main(folder: Path) -> int:
    """Print each difference and the count, and return the exit status."""
    samples, records, matching = all_samples(), sorted(folder.glob("*.json")), 0
    for record in records:
        if record.stem not in samples:
            print(f"{record.stem}: there is no such sample")
            continue
        run = attempt(record.stem, samples[record.stem], Run(None, dry=True)).run
        # A record lists each distinct tag once.
        ours = list(dict.fromkeys(graph.getTag() for graph in run.graphs))
        theirs = json.loads(record.read_text())["tags"]
        matching += ours == theirs
        if ours != theirs:
            print(f"{record.stem}: C++ has the tags {theirs}, and the sample {ours}")
    print(f"{matching} of {len(records)} records have a sample with the same tags")
    return int(not 0 < matching == len(records))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
