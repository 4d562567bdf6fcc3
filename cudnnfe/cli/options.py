"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from ..backend.device import DeviceProperties
    from ..backend.handle import Handle

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
DEFAULT_DEVICE = "H200"
_LONGEST_WAIT = 1_000_000  # the system cannot wait much longer in one call


def add_device_option(parser: argparse.ArgumentParser) -> None:
    """Add `--device`, which `target_from` reads."""
    parser.add_argument(
        "--device",
        metavar="NAME_OR_PROFILE_FILE",
        help="plan for a stored GPU profile, or one saved by `cudnnfe doctor --save-profile` "
        f"(default: this machine's GPU, or {DEFAULT_DEVICE} if it has none)",
    )


def target_from(options: argparse.Namespace) -> "Handle | DeviceProperties | None":
    """Return what to plan for. It is None with no GPU on a cuDNN too old for profiles."""
    from ..backend.cuda import device_count
    from ..backend.device import DeviceProperties
    from ..backend.errors import VersionError
    from ..backend.handle import Handle

    if (device := options.device) is not None:
        if "/" in device or "." in device or Path(device).is_file():
            return DeviceProperties.from_file(device)
        return DeviceProperties.named(device)
    if device_count():
        return Handle()
    try:
        return DeviceProperties.named(DEFAULT_DEVICE)
    except VersionError:
        return None


def seconds(text: str) -> float:
    """Read a length of time, as the `type` of an option."""
    if not 0 <= (number := float(text)) <= _LONGEST_WAIT:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to {_LONGEST_WAIT:,} seconds")
    return number
