"""Walks the official SDKs' types, whether they are TypedDicts or pydantic models.

fields(openai.types.chat.ChatCompletionUserMessageParam)    # {"content": ..., "role": ..., "name": ...}
members(list[A | B] | None)                                 # [A, B]: what is inside unions, lists and annotations
variants(anthropic.types.RawMessageStreamEvent)             # {"message_start": RawMessageStartEvent, ...}
words(anthropic.types.StopReason)                           # ["end_turn", ...], of a Literal or an Enum
example(anthropic.types.TextBlockParam)                     # {"text": "x", "type": "text"}: only what is required
"""

import collections.abc
import enum
import functools
import types
import typing

import pydantic
import typing_extensions as extensions

_WRAPPERS = (typing.Annotated, extensions.Required, extensions.NotRequired, extensions.ReadOnly)
_UNIONS = (typing.Union, types.UnionType)
_LISTS = (list, tuple, collections.abc.Iterable, collections.abc.Sequence)
_SCALARS = {str: "x", bytes: "eA==", bool: True, int: 7, float: 0.5}


def is_model(annotation):
    return isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel)


def is_object(annotation):
    return extensions.is_typeddict(annotation) or is_model(annotation)


@functools.cache
def fields(kind):
    """Each field's annotation, by the name that the field has on the wire."""
    if not is_model(kind):
        return extensions.get_type_hints(kind, include_extras=True)
    kind.model_rebuild()
    return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}


def required(kind):
    if is_model(kind):
        return [field.alias or name for name, field in kind.model_fields.items() if field.is_required()]
    return [name for name, annotation in fields(kind).items() if typing.get_origin(annotation) is extensions.Required]


def options(annotation):
    """The alternatives of an annotation, other than None. A list stays a list."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, extensions.TypeAliasType):
        return options(annotation.__value__)
    if origin in _WRAPPERS:
        return options(arguments[0])
    if origin in _UNIONS:
        return [option for argument in arguments for option in options(argument)]
    return [] if annotation is types.NoneType else [annotation]


def item_of(option):
    """What a list holds, or None for anything but a list."""
    origin = typing.get_origin(option)
    is_list = origin in _LISTS or getattr(origin, "__name__", "") == "SequenceNotStr"
    return typing.get_args(option)[0] if is_list else None


def members(annotation):
    found = []
    for option in options(annotation):
        found += members(item) if (item := item_of(option)) else [option]
    return found


def words(annotation):
    found = []
    for member in members(annotation):
        if typing.get_origin(member) in (typing.Literal, extensions.Literal):
            found += typing.get_args(member)
        elif isinstance(member, type) and issubclass(member, enum.Enum):
            found += [each.value for each in member]
    return found


def variants(annotation, tag="type"):
    """The objects of a union, by each value of their tag."""
    objects = filter(is_object, members(annotation))
    return {word: kind for kind in objects for word in words(fields(kind).get(tag))}


def example(annotation):
    """The smallest JSON value of a type: its first alternative, with only the required fields."""
    option = options(annotation)[0]
    if item := item_of(option):
        return [example(item)]
    if is_object(option):
        return {name: example(fields(option)[name]) for name in required(option)}
    if found := words(option):
        return found[0]
    return _SCALARS.get(option, {})
