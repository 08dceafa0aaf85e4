"""Reads stored rows one by one, so that a damaged row, or one from a later version, cannot take others with it."""

import logging
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

from django.db import DataError, models

from providers.rules import M, quoted

T = TypeVar("T")
logger = logging.getLogger(__name__)

_NUMBERS = (models.IntegerField, models.FloatField)


class Unreadable(NamedTuple):
    model: type[models.Model]
    name: str
    reason: str

    def __str__(self) -> str:
        return f"The {self.model._meta.verbose_name} {self.name} cannot be read, and is not in use. {self.reason}"


class RowReader:
    def __init__(self) -> None:
        self.skipped: list[Unreadable] = []

    def read(self, rows: models.QuerySet[M], build: Callable[[M], T]) -> list[T]:
        """What `build`, which must not query, makes of each row. A row that it fails on is skipped and logged."""
        built = []
        for row in self._fetch(rows):
            try:
                if reason := unreadable_column(row):
                    raise ValueError(reason)
                built.append(build(row))
            except Exception as error:
                self._skip(rows.model, repr(row.name) if hasattr(row, "name") else f"with id {row.pk}", error)
        return built

    def _fetch(self, rows: models.QuerySet[M]) -> Iterator[M]:
        try:
            yield from list(rows)
        except (ValueError, DataError):  # the driver refuses a value, such as an impossible date
            for pk in rows.values_list("pk", flat=True):
                try:
                    yield from list(rows.filter(pk=pk))
                except (ValueError, DataError) as error:
                    self._skip(rows.model, f"with id {pk}", error)

    def _skip(self, model: type[models.Model], name: str, error: Exception) -> None:
        self.skipped.append(Unreadable(model, name, str(error)[:300]))
        _log_once(str(self.skipped[-1]))


@lru_cache(maxsize=1024)
def _log_once(message: str) -> None:
    logger.error("%s", message)


def unreadable_column(row: models.Model) -> str | None:
    """What is wrong with the first of the row's values that this version cannot use."""
    for name, is_readable in _column_checks(type(row)):
        if (value := getattr(row, name)) is not None and not is_readable(value):
            return f"This version does not know {quoted(str(value))} as its {name}."
    return None


@cache
def _column_checks(model: type[models.Model]) -> list[tuple[str, Callable[[Any], bool]]]:
    """Checks for what a database does not enforce: choices, the shape of JSON and, on SQLite, numbers."""

    def instance_of(*types: type) -> Callable[[Any], bool]:
        return lambda value: isinstance(value, types)

    checks: list[tuple[str, Callable[[Any], bool]]] = []
    for column in model._meta.fields:
        if column.choices:
            known = {value for value, _ in column.flatchoices} | ({""} if column.blank else set())
            checks.append((column.name, known.__contains__))
        elif isinstance(column, models.JSONField) and column.default in (list, dict):
            checks.append((column.name, instance_of(column.default)))
        elif isinstance(column, _NUMBERS) and not column.primary_key:
            checks.append((column.name, instance_of(int, float)))
    return checks
