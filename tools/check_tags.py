"""Check that each record of a C++ sample has a sample of its name, with the same graph tags."""

import argparse
import json
import sys
from pathlib import Path

from samples.harness.report import dry_runs


def main() -> int:
    """Print each difference and the count, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a NAME.json for each C++ sample")
    folder = parser.parse_args().folder
    results, records, matching = dry_runs(), sorted(folder.glob("*.json")), 0
    for record in records:
        if record.stem not in results:
            print(f"{record.stem}: there is no such sample")
            continue
        # A record lists each distinct tag once.
        ours = list(dict.fromkeys(graph.getTag() for graph in results[record.stem].run.graphs))
        theirs = json.loads(record.read_text())["tags"]
        matching += ours == theirs
        if ours != theirs:
            print(f"{record.stem}: C++ has the tags {theirs}, and the sample {ours}")
    print(f"{matching} of {len(records)} records have a sample with the same tags")
    return int(not 0 < matching == len(records))


if __name__ == "__main__":
    sys.exit(main())
