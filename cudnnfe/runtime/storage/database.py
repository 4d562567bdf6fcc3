"""The SQLite file under a plan store or the user's cache.

Each use opens its own connection and is one transaction in the default journal mode, so a killed
writer or a full disk leaves the earlier entries as they were.
"""

import fcntl
import os
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ...model.abi.errors import BadParamError, NotSupportedError
from ..warning import warn_caller

Row = tuple[Any, ...]  # damage can give a column any type
APPLICATION_ID, FORMAT = int.from_bytes(b"cdfe", "big"), 1
_SCHEMA = """CREATE TABLE plans (
    graph BLOB NOT NULL,
    label TEXT NOT NULL,
    gpu TEXT NOT NULL,
    cudnn INTEGER NOT NULL,
    milliseconds REAL NOT NULL,
    checksum BLOB NOT NULL,
    plan BLOB NOT NULL,
    PRIMARY KEY (graph, label, gpu, cudnn)
)"""
_MOMENT = 0.05  # seconds that one attempt waits for a lock
_PAGE = 4096
_LOCK_BYTES = 512, 1 << 30  # the length and start of the range that SQLite locks
# In SQLite's messages. One bit of the header makes a file read-only.
_DAMAGE = ("malformed", "not a database", "unsupported file format", "readonly database")
# A message that quotes damaged text raises the second. Python 3.10 leaves it empty instead.
_FAILURES = sqlite3.Error, UnicodeDecodeError

# Held while a store is open. A child would inherit SQLite's record of a lock that nothing there
# releases, and closing any descriptor of a file drops all the locks that the process has on it.
_in_use = threading.RLock()
os.register_at_fork(
    before=_in_use.acquire, after_in_parent=_in_use.release, after_in_child=_in_use.release
)


class Busy(OSError):
    """Another process holds the file."""


def _foreign(path: Path) -> BadParamError:
    return BadParamError(f"{path} is not a plan store. It was left as it is")


def _connected(path: Path, locking: bool) -> "closing[sqlite3.Connection]":
    name = f"{path.as_uri()}?immutable={int(not locking)}" if path.exists() else ":memory:"
    connection = sqlite3.connect(name, timeout=_MOMENT, isolation_level=None, uri=True)
    connection.text_factory = bytes
    return closing(connection)


def _has_our_table(connection: sqlite3.Connection) -> bool:
    """Compare the whole text, since many a damaged one is still valid SQL."""
    found = connection.execute("SELECT sql FROM sqlite_master WHERE name = 'plans'").fetchall()
    return found == [(_SCHEMA.encode(),)]


def _is_sound(path: Path) -> bool:
    """Tell whether a copy of a store is whole and can be written. It is left as it was."""
    with suppress(*_FAILURES), _connected(path, locking=True) as connection:
        checked = connection.execute("PRAGMA integrity_check(1)").fetchall() == [(b"ok",)]
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        connection.execute("BEGIN")
        connection.execute(f"PRAGMA user_version = {FORMAT}")  # never committed
        return checked and application == APPLICATION_ID and _has_our_table(connection)
    return False


class Database:
    """A store's file.

    `owned` says that the path is one of our choosing, so that whatever is there was once a store.
    """

    patience = 60.0  # seconds that a write waits for other processes

    def __init__(self, path: str | os.PathLike[str], owned: bool) -> None:
        self.path, self._owned = Path(path).expanduser().absolute(), owned

    def report_damage(self, problem: str, copy: Path) -> None:
        """Say what was wrong with the file, and where it was set aside."""
        warn_caller(
            f"the plan store {self.path} could not be read ({problem}). It was set aside as "
            f"{copy.name}, and starts afresh"
        )

    def prepare(self) -> None:
        """Make an empty file that only its owner can read, or make sure that this is a store."""
        path = self.path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _in_use, suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        # SQLite takes one byte for none.
        if not path.is_file() or (path.stat().st_size == 1 and not self._owned):
            raise _foreign(path)
        # Opened as usual, another program's database might be recovered or checkpointed. This way
        # takes no lock, so a write under way may look like damage, which each use reports itself.
        with _in_use, suppress(*_FAILURES), _connected(path, locking=False) as connection:
            if not self._is_ours(connection) and path.with_name(f"{path.name}-wal").exists():
                raise _foreign(path)

    def _was_ours(self, file: BinaryIO) -> bool:
        """Recognize a store that SQLite cannot open. A crash can leave one that is all zeros."""
        page = file.read(_PAGE)
        version, application = (int.from_bytes(page[at : at + 4], "big") for at in (60, 68))
        if application == APPLICATION_ID:
            return version <= FORMAT
        if not page:
            return False
        if self._owned or _SCHEMA.encode() in page:
            return True
        file.seek(0)
        return not any(part.strip(b"\0") for part in iter(partial(file.read, 1 << 20), b""))

    def _is_ours(self, connection: sqlite3.Connection) -> bool:
        """Tell a store from a blank file. Any other is refused, or raises SQLite's error."""
        try:
            application, version, changes = (
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "schema_version")
            )
        except sqlite3.DatabaseError as error:
            if "not a database" not in str(error):
                raise
            application = None
        if application == 0 and not (version or changes):
            return False
        if application != APPLICATION_ID:
            with self.path.open("rb") as file:
                if not self._was_ours(file):
                    raise _foreign(self.path)
            raise sqlite3.DatabaseError("malformed header")
        if version > FORMAT:
            raise NotSupportedError(
                f"{self.path} is a plan store of format {version}, and this cudnnfe reads up to "
                f"{FORMAT}. It was left as it is"
            )
        if not _has_our_table(connection):
            raise sqlite3.DatabaseError("malformed table")
        return True

    def _transact(self, statement: str, values: Sequence[object], write: bool) -> Row | None:
        if write and not self.path.exists():  # caches get cleaned
            self.prepare()
        with _connected(self.path, locking=True) as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if not self._is_ours(connection):
                connection.execute(_SCHEMA if write else _SCHEMA.replace("TABLE", "TEMP TABLE"))
                if write:
                    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    connection.execute(f"PRAGMA user_version = {FORMAT}")
            row: Row | None = connection.execute(statement, values).fetchone()
            connection.execute("COMMIT")
            return row

    def _set_aside(self) -> Path | None:
        """Copy a damaged store and empty it. Return the copy, or None if there was nothing to do.

        Renaming it would leave other processes with two files that share one journal.
        """
        with self.path.open("r+b") as file, ExitStack() as cleanup:
            try:  # SQLite will not take its exclusive lock on a damaged file
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, *_LOCK_BYTES)
            except (BlockingIOError, PermissionError):
                raise sqlite3.OperationalError("database is locked") from None
            if not self._was_ours(file):
                return None
            prefix = f"{self.path.name}.damaged-"
            descriptor, name = tempfile.mkstemp(prefix=prefix, dir=self.path.parent)
            cleanup.callback(Path(name).unlink)
            with os.fdopen(descriptor, "wb") as copy:
                file.seek(0)
                shutil.copyfileobj(file, copy)
                copy.flush()
                os.fsync(copy)
            if _is_sound(Path(name)):  # another process has already started afresh
                return None
            file.truncate(0)
            cleanup.pop_all()
        return Path(name)

    def _attempt(self, statement: str, values: Sequence[object], write: bool) -> Row | None:
        with _in_use:
            try:
                return self._transact(statement, values, write)
            except _FAILURES as error:
                said = str(error) if isinstance(error, sqlite3.Error) else ""
                problem = said or "malformed schema"
                if not any(sign in problem for sign in _DAMAGE):
                    raise
                copy = self._set_aside()
        if copy:
            self.report_damage(problem, copy)
        with _in_use:
            return self._transact(statement, values, write)

    def execute(
        self, statement: str, values: Sequence[object] = (), *, patience: float, write: bool = False
    ) -> Row | None:
        """Run a statement on the table, and return its first row. SQLite's failures become OSError.

        It raises Busy after `patience` seconds, during which other threads can use other stores.
        A store that proves damaged is set aside, and the statement runs on an empty one.
        """
        deadline = time.monotonic() + patience
        while True:
            try:
                return self._attempt(statement, values, write)
            except _FAILURES as error:
                if str(error) != "database is locked":
                    raise OSError(f"the plan store {self.path}: {error}") from error
                if time.monotonic() >= deadline:
                    raise Busy(f"the plan store {self.path}: {error}") from error
            time.sleep(_MOMENT / 10)

    def peek(self, statement: str, values: Sequence[object]) -> Row | None:
        """Read a row, or None, with no lock. A write under way may tear it, so check it."""
        with _in_use, suppress(*_FAILURES), _connected(self.path, locking=False) as connection:
            row: Row | None = connection.execute(statement, values).fetchone()
            return row
        return None
