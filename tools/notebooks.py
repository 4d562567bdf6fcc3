"""Run the notebooks in samples/notebooks, and save each with its outputs. It needs a GPU."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

FOLDER = Path(__file__).parents[1] / "samples" / "notebooks"


def refresh(path: Path) -> str | None:
    """Run one notebook. If it fails, leave its file alone and return why."""
    notebook = nbformat.read(path, as_version=4)
    try:
        NotebookClient(notebook, kernel_name="python3", record_timing=False).execute()
    except (CellExecutionError, DeadKernelError) as error:
        return str(error)
    nbformat.write(notebook, path)
    return None


def main() -> int:
    """Run them side by side, as most of their time goes to compiling kernels."""
    paths = sorted(FOLDER.glob("*.ipynb"))
    with ProcessPoolExecutor(len(paths)) as pool:
        failures = list(pool.map(refresh, paths))
    for path, failure in zip(paths, failures, strict=True):
        print(f"{path.name}: {failure or 'refreshed'}")
    return any(failures)


if __name__ == "__main__":
    sys.exit(main())
