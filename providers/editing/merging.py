"""Merges what was typed into a form with what others saved since it was loaded.

All three versions are compared as form data, so this works for any form and knows no model.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from django import forms
from django.forms.models import BaseInlineFormSet
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict
from django.utils.text import capfirst

Data = dict[str, list[str]]  # as a browser sends it
Form = forms.BaseForm
Rows = BaseInlineFormSet[Any, Any, Any]


def shown_in(form: Form, inlines: Iterable[Rows]) -> Data:
    """What a browser would send for these unbound forms if nothing were touched."""
    data = _data_of(form)
    for rows in inlines:
        count = [str(rows.initial_form_count())]
        data |= {rows.add_prefix("TOTAL_FORMS"): count, rows.add_prefix("INITIAL_FORMS"): count}
        for row in rows.initial_forms:
            data |= _data_of(row)
    return data


class Merge:
    """A form merged with the stored row. `data` has what was typed, and the stored value of untouched fields."""

    def __init__(self, loaded: Data, typed: QueryDict, stored: Data) -> None:
        self._loaded, self._typed, self._stored = loaded, dict(typed.lists()), stored
        self.data = typed.copy()
        self.taken: list[str] = []  # the labels of what only others changed
        self.clashes: list[tuple[str, str]] = []  # what both changed: its label, and its stored value in words

    def add_fields(self, form: Form) -> None:
        for field in _editable(form):
            loaded, typed, stored = (_value(field, data) for data in (self._loaded, self._typed, self._stored))
            if stored in (loaded, typed):
                continue
            if typed == loaded:
                self.taken.append(str(field.label))
                for name, values in _sent_for(field).items():
                    self.data.setlist(name, values)
            else:
                self.clashes.append((str(field.label), _in_words(field)))

    def add_rows(self, rows: Rows) -> None:
        """Merges an inline's rows as one list, since their order has meaning."""
        if rows.add_prefix("TOTAL_FORMS") not in self._typed:
            return
        loaded, typed, stored = (_row_values(rows, data) for data in (self._loaded, self._typed, self._stored))
        label, source = str(capfirst(rows.empty_form._meta.model._meta.verbose_name_plural)), self._typed
        if stored not in (loaded, typed):
            if typed == loaded:
                self.taken.append(label)
                source = self._stored
            else:
                self.clashes.append((label, ", ".join(map(_row_in_words, rows.initial_forms)) or "empty"))
        if stored != loaded or _ids(rows, self._stored) != _ids(rows, self._loaded):
            self.refill(rows, source)

    def refill(self, rows: Rows, source: Data | None = None) -> None:
        """Puts the rows of `source` into the stored ones, adding or deleting at the end as needed."""
        source = source or self._typed
        kept, ids = _kept_rows(rows, source), _ids(rows, self._stored)
        for name in [name for name in self.data if name.startswith(f"{rows.prefix}-")]:
            del self.data[name]
        total = max(len(kept), len(ids))
        self.data[rows.add_prefix("TOTAL_FORMS")] = str(total)
        self.data[rows.add_prefix("INITIAL_FORMS")] = str(len(ids))
        for index in range(total):
            prefix = rows.add_prefix(index)
            origin, data = (kept[index], source) if index < len(kept) else (rows.initial_forms[index], self._stored)
            for field in _editable(origin):
                for name in _sent_for(field):
                    self.data.setlist(prefix + name.removeprefix(origin.prefix or ""), data.get(name, []))
            if index < len(ids):
                self.data.setlist(f"{prefix}-id", ids[index])
            if index >= len(kept):
                self.data[f"{prefix}-DELETE"] = "on"


def _editable(form: Form) -> list[forms.BoundField]:
    return [field for field in form.visible_fields() if not field.field.disabled and field.name != "DELETE"]


def _data_of(form: Form) -> Data:
    fields = [*_editable(form), *form.hidden_fields()]
    return {name: values for field in fields for name, values in _sent_for(field).items()}


def _sent_for(field: forms.BoundField) -> Data:
    return _sent(field.field.widget, field.html_name, field.value())


def _sent(widget: Any, name: str, value: Any) -> Data:
    widget = getattr(widget, "widget", widget)  # the admin wraps those of relations
    if isinstance(widget, forms.MultiWidget):
        parts = enumerate(zip(widget.widgets, widget.decompress(value) or (), strict=True))
        return {key: sent for at, (part, each) in parts for key, sent in _sent(part, f"{name}_{at}", each).items()}
    if isinstance(widget, forms.CheckboxInput):
        return {name: ["on"] if value else []}
    text = widget.format_value(value)
    return {name: text if isinstance(text, list) else [str(text or "")]}


def _value(field: forms.BoundField, data: Mapping[str, list[str]]) -> object:
    """A field's value in form data, such that two spellings of one value are equal."""
    given = MultiValueDict({name: data[name] for name in _sent_for(field) if data.get(name)})
    raw = field.field.widget.value_from_datadict(given, MultiValueDict(), field.html_name)
    if isinstance(field.field, forms.ModelMultipleChoiceField):
        return set(raw)
    try:
        return field.field.to_python(raw.replace("\r\n", "\n") if isinstance(raw, str) else raw)
    except forms.ValidationError:
        return raw


def _in_words(field: forms.BoundField) -> str:
    value = field.value()
    if isinstance(field.field, forms.BooleanField):
        return "on" if value else "off"
    if isinstance(field.field, forms.ModelChoiceField):
        value = ", ".join(map(str, field.initial)) if isinstance(value, list) else field.field.to_python(value)
    return "empty" if value in (None, "") else ", ".join(str(value).splitlines())


def _row_in_words(row: Form) -> str:
    first, *others = _editable(row)
    unusual = (f" ({each.name} {_in_words(each)})" for each in others if each.value() != each.field.initial)
    return _in_words(first) + "".join(unusual)


def _row_forms(rows: Rows, data: Data) -> list[Form]:
    """A blank form for each row in `data`, which gives the row's fields and their names."""
    total = "".join(data.get(rows.add_prefix("TOTAL_FORMS"), [])[-1:])
    count = min(int(total), rows.absolute_max) if total.isdecimal() and len(total) < 10 else 0
    return [rows.form(prefix=rows.add_prefix(index)) for index in range(count)]


def _kept_rows(rows: Rows, data: Data) -> list[Form]:
    """The rows that are neither blank nor marked for deletion."""
    return [
        row
        for row in _row_forms(rows, data)
        if not data.get(row.add_prefix("DELETE"))
        and any(_value(field, data) != _value(field, _sent_for(field)) for field in _editable(row))
    ]


def _row_values(rows: Rows, data: Data) -> list[list[object]]:
    return [[_value(field, data) for field in _editable(row)] for row in _kept_rows(rows, data)]


def _ids(rows: Rows, data: Data) -> list[list[str]]:
    return [data.get(row.add_prefix("id"), []) for row in _row_forms(rows, data)]
