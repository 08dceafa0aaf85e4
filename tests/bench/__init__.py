"""Turnout's benchmarks. They treat every gateway as a black box and check every reply that they count."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache" / "bench"
