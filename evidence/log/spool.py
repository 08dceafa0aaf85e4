"""Carries batches over to the next start, when a process must stop while the database is away."""

import logging
from pathlib import Path

import msgspec
from django.conf import settings
from django.db import OperationalError

from evidence.log.batch import Batch
from evidence.log.store import store

logger = logging.getLogger(__name__)


def set_aside(batch: Batch) -> None:
    # In doubt, because the writer may yet commit it, and because workers that start together all find the file.
    content = msgspec.msgpack.encode(msgspec.structs.replace(batch, in_doubt=True))
    draft = _folder() / f"{batch.id}.draft"
    try:
        draft.parent.mkdir(mode=0o700, exist_ok=True)
        draft.write_bytes(content)
        file = draft.rename(draft.with_suffix(".batch"))
    except OSError as error:
        logger.error("Unsaved log rows and spend are lost: %s", error)
    else:
        logger.warning("Unsaved log rows and spend wait in %s for the next start.", file)


def store_what_was_set_aside() -> None:
    for file in _folder().glob("*.batch"):
        try:
            store(msgspec.msgpack.decode(file.read_bytes(), type=Batch))
            file.unlink()
        except FileNotFoundError:
            pass  # another worker was quicker
        except OperationalError as error:  # as when another worker is slow to store it
            logger.warning("%s is left for another worker or the next start: %s", file, error)
        except msgspec.DecodeError as error:
            logger.error("%s is damaged, so the log rows and spend in it are left out: %s", file, error)


def _folder() -> Path:
    return Path(settings.HOME) / "unsaved"
