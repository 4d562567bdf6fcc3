"""Compile the Cython modules. Everything else about the package is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

JOBS = len(os.sched_getaffinity(0))
DIRECTIVES = {
    "language_level": 3,
    # Plain method descriptors are the cheapest to call; "clinic" still gives them signatures.
    "binding": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "annotation_typing": False,  # annotations are for the stubs
    "always_allow_keywords": False,  # so that build() is METH_NOARGS
    "auto_pickle": False,
    "cdivision": True,
}

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        libraries=["dl"],
        extra_compile_args=["-O2", "-g0", "-fno-plt", "-fvisibility=hidden"],
    )
    for source in sorted(Path("cudnnfe").rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=["include"],
        compiler_directives=DIRECTIVES,
        nthreads=JOBS,
    ),
    options={"build_ext": {"parallel": JOBS}},
)
