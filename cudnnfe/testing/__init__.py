"""Tools for testing code that uses cuDNN."""

import typing as _typing

from ..backend import lazy as _lazy
from ..backend.library import assume_version

if _typing.TYPE_CHECKING:
    from ..reference.evaluation import evaluate
    from ..tuning.trial import Trial, verify
    from ..tuning.verification import Verification, VerificationError
else:
    __getattr__, __dir__ = _lazy.on_first_use(
        globals(),
        {
            "evaluate": ".reference.evaluation",
            "Trial": ".tuning.trial",
            "verify": ".tuning.trial",
            "Verification": ".tuning.verification",
            "VerificationError": ".tuning.verification",
        },
    )

__all__ = ["Trial", "Verification", "VerificationError", "assume_version", "evaluate", "verify"]
