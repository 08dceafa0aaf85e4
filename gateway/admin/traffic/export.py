"""A list, as filtered, downloaded as CSV."""

import csv
import io
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from itertools import chain, islice

from asgiref.sync import sync_to_async
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest, StreamingHttpResponse
from django.urls import URLPattern
from unfold.paginator import InfinitePaginator

from providers.pages import ReadOnlyPage
from providers.wire.json import to_text

_BATCH = 1000
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and their full-width twins


class ExportablePage(ReadOnlyPage):
    """A list that can be downloaded as CSV. It only grows, and so is never counted."""

    exportable = True
    paginator = InfinitePaginator
    show_full_result_count = False
    actions = None

    def get_urls(self) -> list[URLPattern]:
        return [self.view_url("GET", "export/", self.export_view), *super().get_urls()]

    def export_view(self, request: HttpRequest) -> StreamingHttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            queryset = self.get_changelist_instance(request).queryset
        except IncorrectLookupParameters:
            raise BadRequest("The list has no such filter.") from None
        columns = [field.name for field in self.opts.fields if not field.primary_key]
        rows = chain([columns], queryset.values_list(*columns).iterator(_BATCH))
        file_name = self.opts.verbose_name_plural.replace(" ", "-")
        headers = {"Content-Disposition": f'attachment; filename="{file_name}.csv"'}
        return StreamingHttpResponse(_chunks(rows), content_type="text/csv; charset=utf-8", headers=headers)


async def _chunks(rows: Iterator[Sequence[object]]) -> AsyncIterator[str]:
    """The CSV in pieces. It is async because under ASGI Django would collect a plain iterator before sending it."""
    yield "\ufeff"  # without it, Excel does not read UTF-8
    while text := await sync_to_async(_csv)(islice(rows, _BATCH)):
        yield text


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    # With every text quoted, a spreadsheet that splits on semicolons starts no cell in the middle of one.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return to_text(value) if isinstance(value, list) else value
