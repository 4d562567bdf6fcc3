"""Unzip NVIDIA's frontend wheel, which holds the C++ headers and the Python package."""

import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from .figures import BenchmarkError

FRONTEND_VERSION = "1.35.1"
WHEELS = Path(__file__).resolve().parents[1] / "build" / "benchmarks"
OUTPUT = WHEELS.with_name("baseline")


def run_step(command: list[str], purpose: str) -> None:
    """Run a command that prepares the benchmark."""
    print(f"{purpose}...", file=sys.stderr)
    try:
        subprocess.run(command, check=True, stdout=sys.stderr)
    except subprocess.CalledProcessError:
        raise BenchmarkError(f"{purpose} failed") from None
    except OSError as error:
        raise BenchmarkError(f"{purpose} failed: {error}") from None


def _wheel(python_tag: str) -> Path:
    pattern = f"nvidia_cudnn_frontend-{FRONTEND_VERSION}-{python_tag}-*.whl"
    if not any(WHEELS.glob(pattern)):
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
        wanted = f"nvidia-cudnn-frontend=={FRONTEND_VERSION}"
        run_step([*pip, "--dest", str(WHEELS), wanted], f"Downloading {wanted}")
    return min(WHEELS.glob(pattern))


def _unzipped(member: str, python_tag: str, folder: Path) -> Path:
    if not (folder / member).exists():
        folder.mkdir(parents=True, exist_ok=True)
        # The last step is a rename, so that an interruption leaves no half of a folder.
        with zipfile.ZipFile(_wheel(python_tag)) as wheel, TemporaryDirectory(dir=folder) as part:
            wheel.extractall(part, [n for n in wheel.namelist() if n.startswith(f"{member}/")])
            Path(part, member).rename(folder / member)
    return folder / member


def headers() -> Path:
    """Return the folder of the C++ headers, which are the same in the wheel for any Python."""
    return _unzipped("include", "*", OUTPUT / f"frontend-{FRONTEND_VERSION}")


def python_package() -> Path:
    """Return the folder of the package `cudnn`, from the wheel that fits this Python."""
    tag = f"cp{sys.version_info.major}{sys.version_info.minor}"
    return _unzipped("cudnn", tag, OUTPUT / f"frontend-{FRONTEND_VERSION}-{tag}")
