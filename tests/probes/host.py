"""A model that answers the capability scenarios from what reaches it, on any protocol, and hosts that lose things."""

import base64
import io
import json
import re
import struct
import zlib
from dataclasses import dataclass

from django.core.management import call_command

from evidence.models import ProbeRun
from evidence.probes.capabilities.picture import COLOURS
from tests.support.upstream import Call, Error, Reply, Usage

TOO_LONG = "The request ({sent} tokens) exceeds the available context size ({window} tokens)."


@dataclass
class Host:
    window: int = 8192
    too_long: str = TOO_LONG  # with "", the prompt is cut instead
    cuts: str = "start"  # or "middle" or "end"
    keeps: float = 1  # the share of the window that is left of a prompt that is cut
    tokens_a_word: float = 1
    drops: tuple = ()  # Chat fields, roles, or "image"
    counts: bool = True
    wrong: bool = False

    def __call__(self, request):
        body = {name: value for name, value in request.json.items() if name not in self.drops}
        if "messages" in body:
            body["messages"] = [message for message in body["messages"] if message["role"] not in self.drops]
        text = json.dumps(body).replace("\\n", " ")
        picture = re.search(r"iVBOR[\w+/=]+", text) if "image" not in self.drops else None
        words = text.split()
        tokens = round(len(words) * self.tokens_a_word) + (200 if picture else 0)
        if tokens > self.window and self.too_long:
            return Error(400, self.too_long.format(sent=tokens, window=self.window))
        if tokens > self.window:
            tokens = round(self.window * self.keeps)
            kept = round(tokens / self.tokens_a_word)
            head = {"start": 0, "middle": kept // 2, "end": kept}[self.cuts]
            text = " ".join(words[:head] + words[len(words) - kept + head :])
        said, calls = ("I cannot say.", []) if self.wrong else _answer(text, picture)
        return Reply(said, calls=calls, usage=Usage(input=tokens) if self.counts else None)


def _answer(text, picture):
    if picture:
        return ", ".join(_colours(base64.b64decode(picture[0]))), []
    if codes := re.findall(r"(\d{6}) is the \w+ code", text) or re.findall(r"code (?:is )?(\d{6})", text):
        return " ".join(codes), []
    if badge := re.search(r"Always (\d+)", text):
        lockers = re.findall(r"(?:lockers? |locker is |and )(\d{6})", text)
        return "", [Call("open_locker", {"locker": locker, "badge": badge[1]}) for locker in lockers]
    if schema := re.search(r'(door_\d+).*?"(\d{6})\b', text):
        return json.dumps({schema[1]: schema[2]}), []
    return "I cannot say.", []


def _colours(png):
    width, height = struct.unpack(">II", png[16:24])
    pixels, names = zlib.decompress(png[41:-16]), {bytes(rgb): name for name, rgb in COLOURS.items()}
    places = [height * y // 4 * (width * 3 + 1) + 1 + width * x // 6 * 3 for y in (1, 3) for x in (1, 3, 5)]
    return [names[pixels[at : at + 3]] for at in places]


def probe_capabilities(targets="box/m", *arguments, output=None):
    options = {"stdout": output or io.StringIO(), "stderr": io.StringIO()}
    call_command("probe", "--kind", "capabilities", "--targets", targets, *arguments, **options)
    return ProbeRun.objects.first()


def found(run):
    return {row.scenario: row.outcome for row in run.results.all()}
