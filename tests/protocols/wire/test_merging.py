import copy
from itertools import groupby, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from providers.wire.chat import CHAT
from providers.wire.merging import merge_messages
from providers.wire.protocol import Destination
from providers.wire.quirks import Quirks
from providers.wire.request import Request

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
CALL = {"id": "call_1", "type": "function", "function": {"name": "tide", "arguments": "{}"}}
BREAKPOINT = {"cache_control": {"type": "ephemeral"}}


def said(role, content, **metadata):
    return {"role": role, "content": content, **metadata}


def text(words, **metadata):
    return {"type": "text", "text": words, **metadata}


@pytest.mark.parametrize("role", ["system", "user"])
def test_a_run_of_strings_is_joined_with_one_newline_each(role):
    assert merge_messages([said(role, "a"), said(role, ""), said(role, "b\n")]) == [said(role, "a\n\nb\n")]


def test_system_and_user_runs_stay_apart():
    messages = [said("system", "a"), said("system", "b"), said("user", "c"), said("user", "d")]
    assert merge_messages(messages) == [said("system", "a\nb"), said("user", "c\nd")]


def test_one_list_of_parts_turns_the_whole_run_into_parts():
    messages = [said("user", "a"), said("user", "b"), said("user", [IMAGE, text("c", **BREAKPOINT)]), said("user", "d")]
    assert merge_messages(messages) == [said("user", [text("a"), text("b"), IMAGE, text("c", **BREAKPOINT), text("d")])]


@pytest.mark.parametrize("role", ["assistant", "tool", "developer"])
def test_other_roles_are_never_merged(role):
    assert merge_messages([said(role, "a"), said(role, "b")]) == [said(role, "a"), said(role, "b")]


def test_a_later_system_message_is_not_moved_forward():
    messages = [said("system", "a"), said("user", "b"), said("system", "c"), said("user", "d")]
    assert merge_messages(messages) == messages


@pytest.mark.parametrize("metadata", [{"name": "ann"}, BREAKPOINT, {"invented_next_month": None}])
def test_a_message_with_metadata_is_a_barrier(metadata):
    barrier = said("user", "c", **metadata)
    messages = [said("user", "a"), said("user", "b"), barrier, barrier, said("user", "d")]
    assert merge_messages(messages) == [said("user", "a\nb"), barrier, barrier, said("user", "d")]


@pytest.mark.parametrize("content", ["a", [text("a")], [], None])
def test_a_message_with_no_neighbour_keeps_its_form(content):
    assert merge_messages([said("user", content)]) == [said("user", content)]


def test_a_message_without_content_is_left_for_the_upstream_to_judge():
    messages = [said("user", "a"), said("user", None), {"role": "user", "name": "ann"}, said("user", "b")]
    assert merge_messages(messages) == messages


def test_a_request_keeps_its_images_tools_schema_and_breakpoints():
    transcript = [
        said("user", [text("look", **BREAKPOINT), IMAGE]),
        said("assistant", None, tool_calls=[CALL, CALL | {"id": "call_2"}]),
        said("tool", "low", tool_call_id="call_1"),
        said("tool", "high", tool_call_id="call_2"),
    ]
    body = {
        "model": "m",
        "messages": [said("system", "a"), said("system", "b"), *transcript],
        "tools": [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}},
    }
    destination = Destination("issuer", "m", False, Quirks(merge_messages=True))
    sent, _ = Request.read(CHAT, body, stream=False).render(CHAT, destination)
    assert sent == body | {"messages": [said("system", "a\nb"), *transcript]}


words = st.text("ab \n", max_size=3)
conversations = st.lists(
    st.builds(
        lambda role, content, metadata: said(role, content, **metadata),
        st.sampled_from(["system", "system", "user", "user", "assistant", "tool"]),
        words | st.lists(words.map(text) | st.just(IMAGE), max_size=2),
        st.sampled_from([{}, {}, {}, {"name": "ann"}, BREAKPOINT]),
    ),
    max_size=8,
)
seeded = settings(derandomize=True, max_examples=120, deadline=None, database=None)


def is_plain(message):
    return message["role"] in ("system", "user") and message.keys() == {"role", "content"}


def pieces(messages):
    """Each line and image with its role, whether it stands in a string or in a part."""
    for message in messages:
        content = message["content"]
        for part in [text(content)] if isinstance(content, str) else content:
            yield from ((message["role"], piece) for piece in (part["text"].split("\n") if "text" in part else [part]))


@seeded
@given(conversations)
def test_it_is_idempotent_and_leaves_its_input_alone(messages):
    before = copy.deepcopy(messages)
    merged = merge_messages(messages)
    assert messages == before
    assert merge_messages(merged) == merged


@seeded
@given(conversations)
def test_nothing_is_lost_or_reordered(messages):
    merged = merge_messages(messages)
    assert list(pieces(merged)) == list(pieces(messages))
    assert [message for message in merged if not is_plain(message)] == [m for m in messages if not is_plain(m)]
    assert [role for role, _ in groupby(m["role"] for m in merged)] == [
        r for r, _ in groupby(m["role"] for m in messages)
    ]


@seeded
@given(conversations)
def test_no_mergeable_neighbours_are_left(messages):
    for first, second in pairwise(merge_messages(messages)):
        assert not (is_plain(first) and is_plain(second) and first["role"] == second["role"])
