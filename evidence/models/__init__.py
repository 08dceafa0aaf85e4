from evidence.models.log import DailyUsage, HourlyTraffic, RequestLog, TargetMeasure
from evidence.models.probes import ProbeKind, ProbeResult, ProbeRun, ProbeSchedule

__all__ = [
    "DailyUsage",
    "HourlyTraffic",
    "ProbeKind",
    "ProbeResult",
    "ProbeRun",
    "ProbeSchedule",
    "RequestLog",
    "TargetMeasure",
]
