from evidence.models.log import DailyUsage, HourlyTraffic, RequestLog
from evidence.models.probes import ProbeResult, ProbeRun, ProbeSchedule

__all__ = ["DailyUsage", "HourlyTraffic", "ProbeResult", "ProbeRun", "ProbeSchedule", "RequestLog"]
