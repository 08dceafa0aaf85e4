"""One form field for each quirk, generated from `Quirks`. An empty field inherits."""

from collections.abc import Mapping
from typing import Any

import msgspec
from django import forms
from msgspec import inspect
from unfold import widgets

from gateway.admin.setup.quirk_text import describe, parse
from providers.validation import check_quirks
from providers.wire.quirks import Quirks

PREFIX = "quirk_"


def inherited(chosen: Mapping[str, Any]) -> dict[str, str]:
    """What an empty field stands for, by field name, given the quirks of the levels below it."""
    values = msgspec.structs.asdict(msgspec.convert(chosen, Quirks))
    return {PREFIX + name: "Inherit: " + describe(value).replace("\n", ", ") for name, value in values.items()}


def _field(name: str, quirk: inspect.Metadata) -> forms.Field:
    assert quirk.extra_json_schema
    help_text = quirk.extra_json_schema["description"]
    options: dict[str, Any] = {"label": name.replace("_", " ").capitalize(), "required": False}
    match quirk.type:
        case inspect.BoolType() | inspect.LiteralType():
            choices = [(value, value) for value in getattr(quirk.type, "values", ("on", "off"))]
            select = widgets.UnfoldAdminSelectWidget
            return forms.ChoiceField(choices=[("", "Inherit"), *choices], widget=select, help_text=help_text, **options)
        case inspect.DictType(key_type=keys):
            help_text += f" One <code>name: value</code> on each line.{_one_of('Names', keys)}"
            textarea = widgets.UnfoldAdminTextareaWidget({"rows": 2})
            return forms.CharField(widget=textarea, help_text=help_text, **options)
        case inspect.VarTupleType(item_type=items):
            help_text += f" Separate them with commas.{_one_of('Any of', items)}"
    return forms.CharField(widget=widgets.UnfoldAdminTextInputWidget, help_text=help_text, **options)


def _one_of(lead: str, kind: inspect.Type) -> str:
    return f" {lead}: {', '.join(map(str, kind.values))}." if isinstance(kind, inspect.LiteralType) else ""


_QUIRKS: dict[str, Any] = {field.name: field.type for field in inspect.type_info(Quirks).fields}  # type: ignore[attr-defined]
FIELDS = {PREFIX + name: _field(name, quirk) for name, quirk in _QUIRKS.items()}


class QuirksForm(forms.ModelForm[Any]):
    """Edits a model's `quirks` dictionary, with a field for each quirk."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        stored = msgspec.convert(self.instance.quirks, Quirks)
        self.initial.update({PREFIX + name: describe(getattr(stored, name)) for name in self.instance.quirks})

    def show_inherited(self, chosen: Mapping[str, Any]) -> None:
        for name, text in inherited(chosen).items():
            if isinstance(field := self.fields[name], forms.ChoiceField):
                field.choices = [("", text), *list(field.choices)[1:]]  # type: ignore[arg-type]
            else:
                field.widget.attrs["placeholder"] = text

    def clean(self) -> dict[str, Any]:
        super().clean()  # which has the form check that its name is not taken
        quirks = dict(self.instance.quirks)
        for field in FIELDS.keys() & self.changed_data:
            name = field.removeprefix(PREFIX)
            quirks.pop(name, None)
            try:
                if text := self.cleaned_data.get(field):
                    quirks |= _checked(name, text)
            except forms.ValidationError as error:
                self.add_error(field, error)
        self.instance.quirks = quirks
        return self.cleaned_data


def _checked(name: str, text: str) -> dict[str, object]:
    quirk = {name: parse(_QUIRKS[name].type, text)}
    check_quirks(quirk)
    return quirk


QuirksForm.declared_fields.update(FIELDS)
