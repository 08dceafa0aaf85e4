import io
import re

from django.core.management import call_command

from evidence.models import ProbeRun
from providers.models import Connection

KEY = "made-up-probe-credential"


def connect(upstream, name="box", provider="llamacpp", api_key="", **fields):
    connection = Connection(name=name, provider=provider, **{"base_url": upstream.base_url()} | fields)
    connection.store_api_key(api_key)
    connection.save()
    return connection


def probe(*arguments):
    """Runs the command, and gives what it printed."""
    output = io.StringIO()
    call_command("probe_merge", *arguments, stdout=output)
    return output.getvalue()


def run_on(targets="box/m"):
    probe("--targets", targets)
    return ProbeRun.objects.first()


def outcomes(run=None):
    return {row.outcome for row in (run or ProbeRun.objects.first()).results.all()}


def obedient(request):
    """A model that returns every marker that reaches it."""
    return " ".join(re.findall(r"PROBE-[A-Z-]+", str(request.json["messages"])))


def roles(request):
    return "".join(message["role"][0] for message in request.json["messages"])
