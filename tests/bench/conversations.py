"""Seeded conversations in no protocol's shape: a short exchange, an image, and a coding agent's history."""

import base64
import json
from dataclasses import dataclass, field

# Every piece of a conversation carries this mark, and the upstream's reply says how many arrived.
# So a gateway cannot be fast by dropping content. It is eight characters of base64, to fit inside an image too.
MARK = "Zq7mark0"

_VOCABULARY = """
    account after batch before buffer cache change check client column commit config cursor delete empty entry error
    field file filter folder handler header index invoice item limit line list load lock match merge module name offset
    order owner parse patch path query queue range read record render reply retry route row save schema search session
    size socket sort state status stream table test the this token total update user value version when with write
"""
WORDS = _VOCABULARY.split()
_CODE_LINES = (
    "def {0}_{1}(self, {2}: str) -> dict[str, int]:",
    '    """{0} the {1} of each {2}."""',
    '    {0} = self.{1}.get("{2}", [])',
    "    if {0} is None or len({1}) > MAX_{2}:",
    '        raise ValueError(f"no {0} in {{{1}!r}}\\n")',
    '\treturn {{"{0}": {1}, "{2}": True}}',
    "src/{0}/{1}.py:42: {2} → résumé, 完了 ✓",
    "",
)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict


@dataclass(frozen=True)
class RoundTrip:
    """The assistant says something and calls a tool, and the tool answers."""

    remark: str
    call_id: str
    tool: str
    arguments: dict
    result: str


@dataclass(frozen=True)
class Conversation:
    system: str
    task: str
    tools: list[Tool] = field(default_factory=list)
    round_trips: list[RoundTrip] = field(default_factory=list)
    png_base64: str = ""


def prose(rng, words):
    return " ".join(rng.choices(WORDS, k=words))


def short(rng):
    return Conversation(system=f"{prose(rng, 8)} {MARK}", task=f"{prose(rng, 12)} {MARK}")


def with_image(rng, size):
    png = base64.b64encode(b"\x89PNG\r\n\x1a\n" + rng.randbytes(size // 3 * 3 - 8)).decode()
    return Conversation(system=prose(rng, 8), task=f"{prose(rng, 12)} {MARK}", png_base64=png + MARK)


def agent(rng, size):
    """About `size` bytes on the wire. 200 KB holds 30 tools and 40 round trips; ten times that, 400 round trips."""
    if size < 10_000:
        tool = _tool(rng, 0, parameters=1, words=6)
        return Conversation(f"{prose(rng, 8)} {MARK}", f"{prose(rng, 12)} {MARK}", [tool], [_trip(rng, tool, 100)])
    tools = [_tool(rng, number, parameters=rng.randint(2, 6), words=70) for number in range(30)]
    system = f"{prose(rng, 1200)} {MARK}"
    room = size - len(system) - sum(len(json.dumps(vars(tool))) for tool in tools)
    shares = [rng.lognormvariate(0, 1) for _ in range(size // 5000)]  # most results are short, and a few are long
    room -= 410 * len(shares)  # the remark, the call and their JSON
    scale = room / sum(shares)
    trips = [_trip(rng, rng.choice(tools), int(share * scale)) for share in shares]
    return Conversation(system, f"{prose(rng, 60)} {MARK}", tools, trips)


def _tool(rng, number, parameters, words):
    names = rng.sample(WORDS, parameters)
    kinds = [{"type": "string"}] + [
        rng.choice(
            [
                {"type": "integer", "minimum": 0},
                {"type": "string", "enum": rng.sample(WORDS, 3)},
                {"type": "array", "items": {"type": "string"}},
            ]
        )
        for _ in names[1:]
    ]
    properties = {
        name: {**kind, "description": prose(rng, words // 6)} for name, kind in zip(names, kinds, strict=True)
    }
    schema = {"type": "object", "properties": properties, "required": names[:1], "additionalProperties": False}
    return Tool(f"{rng.choice(WORDS)}_{number}", f"{prose(rng, words)} {MARK}", schema)


def _trip(rng, tool, result_size):
    lines = []
    while result_size > 0:
        lines.append(rng.choice(_CODE_LINES).format(*rng.choices(WORDS, k=3)))
        result_size -= len(json.dumps(lines[-1], ensure_ascii=False).encode())
    return RoundTrip(
        remark=f"{prose(rng, 14)} {MARK}",
        call_id=f"call_{rng.randbytes(12).hex()}",
        tool=tool.name,
        arguments={tool.schema["required"][0]: f"src/{rng.choice(WORDS)}/{MARK}.py"},
        result="\n".join([*lines, MARK]),
    )
