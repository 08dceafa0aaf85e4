from tests.live.assets import CACHE

REPORT = CACHE / "probe.md"
BOTH, MERGED_ONLY, NEITHER = ("accepted",) * 2, ("role_rejected", "accepted"), ("role_rejected",) * 2
SCENARIOS = ("control", "multi_system", "consecutive_user", "late_system")
EXPECTED = {
    "qwen3": (BOTH, BOTH, BOTH, BOTH),
    # Gemma 3 checks only that user turns are at even positions, which this late system message leaves true.
    "gemma3": (BOTH, MERGED_ONLY, MERGED_ONLY, BOTH),
    "qwen3.5": (BOTH, MERGED_ONLY, BOTH, NEITHER),
}


def test_the_probe_finds_what_each_template_needs(node, capsys):
    targets = ",".join(f"{template}/{template}" for template in EXPECTED)
    run = node.manage(
        "probe_merge", "--targets", targets, "--report", REPORT, env={"TURNOUT_RUN_LIVE_PROBES": "1"}, timeout=900
    )
    assert run.returncode == 0, run.stdout + run.stderr
    table = REPORT.read_text()
    with capsys.disabled():
        print(f"\n{table}\nSaved as {REPORT}")

    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    found = {(model, scenario): (preserve, merge) for _, _, model, _, scenario, preserve, merge, *_ in rows}
    assert found == {
        (f"llamacpp/{template}", scenario): outcomes
        for template, row in EXPECTED.items()
        for scenario, outcomes in zip(SCENARIOS, row, strict=True)
    }
