"""Read the enums out of the headers of every cuDNN wheel on PyPI."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import requests
from remotezip import RemoteZip

# The CUDA 11 wheels are the only ones with 8.5 to 8.7. Where both have a release, the later wins.
PROJECTS = ("nvidia-cudnn-cu11", "nvidia-cudnn-cu12")
WHEEL = re.compile(r"nvidia_cudnn_cu\d+-(\d+)\.(\d+)\.(\d+)\.[\d.]+-.*linux.*x86_64\.whl")
HEADER = re.compile(r"/include/cudnn_(graph|backend|ops|ops_infer|cnn_infer)\.h$")
COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
ENUM = re.compile(r"typedef\s+enum\s*\w*\s*\{([^}]*)\}\s*(\w+)")
SINCE = re.compile(
    r"^\s*(CUDNN_\w+)[^/\n]*/\*\*<[^\n]*@since cuDNN (\d+)\.(\d+)\.(\d+)", re.MULTILINE
)

Enums = dict[str, dict[str, int]]


@dataclass(frozen=True)
class Release:
    """One cuDNN release, as its headers declare it."""

    version: int
    enums_by_header: dict[str, Enums]
    marks: dict[str, int]  # what the `@since` comments claim

    @cached_property
    def constants(self) -> dict[str, int]:
        """Every enum constant, by name."""
        enums = (enum for header in self.enums_by_header.values() for enum in header.values())
        return {name: value for enum in enums for name, value in enum.items()}


def version_number(major: str, minor: str, patch: str) -> int:
    """Give what `cudnnGetVersion` returns for a release."""
    return int(major) * (1000 if int(major) < 9 else 10000) + int(minor) * 100 + int(patch)


def parse_enums(source: str) -> Enums:
    """Give the members of each `typedef enum` in C source."""
    enums: Enums = {}
    source = COMMENT.sub("", source).replace("CUDNN_DEPRECATED_ENUM", "")
    for body, enum in ENUM.findall(source):
        members = enums[enum] = {}
        value = -1
        for entry in filter(str.strip, body.split(",")):
            name, _, given = map(str.strip, entry.partition("="))
            if given in members:
                value = members[given]
            else:
                value = int(given.rstrip("U"), 0) if given else value + 1
            members[name] = value
    return enums


def wheel_urls() -> dict[int, str]:
    """List one wheel for each release."""
    urls = {}
    for project in PROJECTS:
        accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
        reply = requests.get(f"https://pypi.org/simple/{project}/", headers=accept, timeout=60)
        reply.raise_for_status()
        for file in reply.json()["files"]:
            if (match := WHEEL.fullmatch(file["filename"])) and int(match[1]) >= 8:
                urls[version_number(*match.groups())] = file["url"]
    return urls


def read_release(version: int, url: str, cache: Path) -> Release:
    """Read one wheel's headers, with range requests: the wheel is hundreds of megabytes."""
    folder = cache / str(version)
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        with RemoteZip(url, support_suffix_range=False, timeout=300) as wheel:
            for name in filter(HEADER.search, wheel.namelist()):
                (partial / Path(name).name).write_bytes(wheel.read(name))
        partial.rename(folder)
    sources = {path.name: path.read_text() for path in sorted(folder.iterdir())}
    marks = SINCE.findall("".join(sources.values()))
    return Release(
        version,
        {name: parse_enums(source) for name, source in sources.items()},
        {name: version_number(*parts) for name, *parts in marks},
    )


def read_releases(cache: Path) -> list[Release]:
    """Read every release, oldest first."""
    urls = wheel_urls()
    with ThreadPoolExecutor(4) as pool:
        return list(
            pool.map(lambda version: read_release(version, urls[version], cache), sorted(urls))
        )
