"""Tools for testing code that uses cuDNN."""

import typing as _typing

from ._lazy import on_first_use as _on_first_use

if _typing.TYPE_CHECKING:
    from .compiler.checking.trial import Trial
    from .compiler.checking.verdicts import verify
    from .compiler.checking.verification import Verification, VerificationError
    from .frontend.execution.dry_runs import DryRun, dry_run
    from .model.reference.evaluation import evaluate
    from .runtime.native.library import assume_version

__all__ = [
    "DryRun",
    "Trial",
    "Verification",
    "VerificationError",
    "assume_version",
    "dry_run",
    "evaluate",
    "verify",
]
_on_first_use(
    globals(),
    "..frontend.execution.dry_runs",
    "..runtime.native.library",
    "..model.reference.evaluation",
    "..compiler.checking.trial",
    "..compiler.checking.verification",
    "..compiler.checking.verdicts",
)
