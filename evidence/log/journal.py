"""Notes the requests that are open, so that the next start can charge for them if this process is killed.

Each process keeps one file, locked for as long as it lives, and only while it has requests to note.
"""

import fcntl
import logging
import os
import secrets
import threading
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import msgspec
from django.conf import settings
from django.db import OperationalError

from evidence.log.batch import Batch
from evidence.log.names import Names
from evidence.log.rows import row_of
from evidence.log.store import store
from evidence.log.writer import NAMES_PER_DAY
from evidence.models import RequestLog
from evidence.records import RequestRecord

_ROWS_AT_A_TIME = 500
logger = logging.getLogger(__name__)


class Journal:
    def __init__(self) -> None:
        self._path = _folder() / f"{secrets.token_hex(8)}.requests"
        self._file: BinaryIO | None = None
        self._one_write, self._closed = threading.Lock(), False

    @property
    def is_empty(self) -> bool:
        return self._file is None

    def write(self, records: list[RequestRecord]) -> None:
        """Replaces what was noted before. With a full disk the last note stands."""
        with self._one_write, suppress(OSError):
            if records and not self._closed:
                file = self._replace(msgspec.msgpack.encode(records))
            else:
                file = None
                self._path.unlink(missing_ok=True)
            if self._file:
                self._file.close()
            self._file = file

    def close(self) -> None:
        self._closed = True
        self.write([])

    def _replace(self, content: bytes) -> BinaryIO:
        draft = self._path.with_suffix(".draft")
        draft.parent.mkdir(mode=0o700, exist_ok=True)
        draft.write_bytes(content)
        file = draft.open("rb")
        fcntl.flock(file, fcntl.LOCK_EX)
        draft.replace(self._path)
        return file


def store_what_killed_processes_noted() -> None:
    for path in _folder().glob("*.requests"):
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(file.fileno()).st_nlink:  # not replaced or stored since it was opened
                    _store_unlogged(msgspec.msgpack.decode(file.read(), type=list[RequestRecord]))
                    path.unlink()
        except (FileNotFoundError, BlockingIOError):
            pass  # its process lives, or another worker was quicker
        except OperationalError as error:
            logger.warning("%s is left for the next start: %s", path, error)
        except msgspec.DecodeError as error:
            logger.error("%s is damaged, so the requests in it are not charged: %s", path, error)
            path.unlink(missing_ok=True)


def _store_unlogged(records: list[RequestRecord]) -> None:
    """Leaves out the requests that ended, and were logged, after the last note."""
    names, remaining = Names(*NAMES_PER_DAY), iter(records)
    while by_id := {record.request_id: record for record in islice(remaining, _ROWS_AT_A_TIME)}:
        logged = set(RequestLog.objects.filter(request_id__in=by_id).values_list("request_id", flat=True))
        batch = Batch()
        for record in (record for request_id, record in by_id.items() if request_id not in logged):
            record.add_up()
            batch.total(record, names)
            batch.keep(row_of(record))
        if batch.rows:
            store(batch)


def _folder() -> Path:
    return Path(settings.HOME) / "open"
