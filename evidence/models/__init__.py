from evidence.models.log import DailyUsage, HourlyTraffic, RequestLog, TargetMeasure
from evidence.models.probes import LastAdoption, ProbeKind, ProbeResult, ProbeRun, ProbeSchedule

__all__ = [
    "DailyUsage",
    "HourlyTraffic",
    "LastAdoption",
    "ProbeKind",
    "ProbeResult",
    "ProbeRun",
    "ProbeSchedule",
    "RequestLog",
    "TargetMeasure",
]
