import pytest

from evidence.probes.findings import dismiss, needing_attention
from evidence.probes.merge.findings import findings
from evidence.probes.merge.readings import Reading, evidence_in
from providers.models import ModelProfile
from tests.probes.helpers import connect, obedient, roles, run_on
from tests.support.upstream import Error, Reply, Usage

pytestmark = pytest.mark.django_db

REJECTED = Error(400, "Roles must alternate")
UNMARKED = Reply("No markers.", usage=Usage(input=60))
NEEDED, BOTH, SUSPECT, AGAINST, INCONCLUSIVE, *_ = Reading


def counting(tokens):
    return lambda request: Reply(obedient(request), usage=Usage(input=tokens))


def read(run):
    (evidence,) = evidence_in(run.results.all())
    return [pair.reading for pair in evidence.pairs], evidence.supports


@pytest.mark.parametrize(
    ("template", "readings", "supports"),
    [
        ("provider", [None, BOTH, BOTH, None], False),
        ("gemma3", [None, NEEDED, NEEDED, None], True),
        ("qwen3.5", [None, NEEDED, BOTH, None], True),
    ],
)
def test_templates(upstream, template, readings, supports):
    connect(upstream)
    upstream.enforce(template)
    assert read(run_on()) == (readings, supports)


@pytest.mark.parametrize(
    ("preserve", "merge", "reading", "supports"),
    [
        (REJECTED, obedient, NEEDED, True),
        ("No markers.", "No markers.", BOTH, None),
        ("PROBE-SYSTEM-A-OK", obedient, SUSPECT, True),
        (Reply("a", usage=Usage(input=40)), Reply("a", usage=Usage(input=60)), SUSPECT, True),
        (counting(59), counting(60), BOTH, False),
        (obedient, REJECTED, AGAINST, False),
        (REJECTED, REJECTED, AGAINST, None),
        (REJECTED, Error(429), INCONCLUSIVE, None),
        (Error(500), obedient, INCONCLUSIVE, None),
    ],
)
def test_a_pair_of_outcomes(upstream, preserve, merge, reading, supports):
    connect(upstream)
    upstream.script(obedient, obedient, preserve, merge, obedient)
    assert read(run_on()) == ([None, reading, BOTH, None], supports)


@pytest.mark.parametrize("controls", [(Error(500), obedient), (obedient, Error(500))])
def test_there_is_no_reading_unless_both_controls_were_accepted(upstream, controls):
    connect(upstream)
    upstream.script(*controls, REJECTED, obedient)
    assert read(run_on()) == ([None, INCONCLUSIVE, INCONCLUSIVE, None], None)


@pytest.mark.parametrize(
    ("control", "preserve", "weak"),
    [("No marker.", UNMARKED, True), (obedient, UNMARKED, False), ("No marker.", counting(40), False)],
)
def test_lost_markers_are_called_a_weak_sign_if_the_control_lost_its_own(upstream, control, preserve, weak):
    connect(upstream, quirks={"merge_messages": False})
    upstream.script(control, control, preserve, counting(60), obedient)
    run_on()
    (finding,) = findings()
    for words in (finding.cells[1].pair.in_words, finding.conflict):
        assert "drop" in words
        assert ("the control missed its marker too" in words) == weak


def test_a_rejected_late_system_message_says_nothing_of_the_flag(upstream):
    connect(upstream)
    upstream.script(lambda request: REJECTED if roles(request) == "susu" else obedient(request))
    assert read(run_on()) == ([None, BOTH, BOTH, None], False)
    assert needing_attention() == []


def test_the_flag_in_force_is_the_most_specific_one(upstream):
    connection = connect(upstream)
    run = run_on()
    seen = [findings()[0].flag]
    connection.quirks = {"merge_messages": False}
    connection.save()
    seen.append(findings()[0].flag)
    ModelProfile.objects.create(connection=connection, name="m", quirks={"merge_messages": True})
    seen.append(findings()[0].flag)
    ModelProfile.objects.update(adopted_merge=False, adopted_run=run.pk)
    seen.append(findings()[0].flag)
    assert [(flag.on, flag.source) for flag in seen] == [
        (True, "the provider's default"),
        (False, "set on the connection"),
        (True, "set for this model"),
        (False, f"adopted from run {run.pk}"),
    ]


def test_a_disagreement_outlasts_a_throttled_run_and_holds_for_one_model_only(upstream):
    connect(upstream, quirks={"merge_messages": False})
    upstream.enforce("gemma3", model="strict")
    run_on("box/strict,box/easy")
    upstream.enforce(None, model="strict")
    upstream.script(Error(429))
    run_on("box/strict")
    assert [notice.text for notice in needing_attention() if not notice.run] == [
        "box/strict: Merging is off, but this model rejects unmerged messages."
    ]


def test_a_changed_reading_is_pointed_out_until_it_is_dismissed(upstream):
    connect(upstream)
    first = run_on()
    upstream.enforce("qwen3.5")
    second = run_on()
    assert [cell.changed for cell in findings()[0].cells] == [False, True, False, True]
    run_on()
    assert needing_attention()[0].text == (
        f"Run {second.pk}, box/m: multi_system changed from “Both shapes are accepted” to “Merging is needed”."
    )
    dismiss(second)
    assert needing_attention() == []
    assert [any(cell.changed for cell in findings(run)[0].cells) for run in (first, second)] == [False, True]


def test_evidence_outlives_its_connection(upstream):
    connection = connect(upstream, quirks={"merge_messages": False})
    upstream.enforce("gemma3")
    run_on()
    connection.delete()
    (finding,) = findings()
    assert (finding.evidence.supports, finding.flag, finding.adoptable) == (True, None, False)
    assert needing_attention() == []
