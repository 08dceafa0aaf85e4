from evidence.models.log import DailyUsage, HourlyTraffic, RequestLog

__all__ = ["DailyUsage", "HourlyTraffic", "RequestLog"]
