#!/usr/bin/env bash
# Measure line coverage, Cython's lines included, on a traced copy of the tree. It needs pytest-cov.
# Arguments go to pytest. Processes that the tests start are not measured.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -c --exclude='./.*' --exclude=./build --exclude='*.so' . | tar -x -C "$work"
cd "$work"

CUDNNFE_LINETRACE=1 python setup.py --quiet build_ext --inplace >/dev/null
PYTHONPATH=$work${PYTHONPATH:+:$PYTHONPATH} python -m pytest --cov --cov-report=term-missing "$@"
