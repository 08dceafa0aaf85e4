"""Cron lines as people write them, turned into the fields that Celery takes."""

from datetime import datetime

from celery.schedules import ParseException, crontab, crontab_parser

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")


def cron_fields(line: str) -> dict[str, str]:
    """Splits a cron line into its named fields. Raises ValueError with the cause in words."""
    line = line.strip().lower()
    values = _SHORTHANDS.get(line, line).split()
    if len(values) != len(_FIELDS):
        raise ValueError('Give five fields (minute, hour, day of month, month, day of week), as in "0 3 * * *".')
    fields = dict(zip(_FIELDS, values, strict=True))
    if fields["day_of_month"] != "*" and fields["day_of_week"] != "*":
        # Cron would run on either day, and Celery only when they coincide.
        raise ValueError("Restrict the day of the month or the day of the week, not both. Use two schedules.")
    try:
        if fields["day_of_week"] != "*":  # cron takes 7 for Sunday, and Celery does not
            days = {day % 7 for day in crontab_parser(8).parse(fields["day_of_week"])}
            fields["day_of_week"] = ",".join(map(str, sorted(days)))
        crontab(**fields)
    except (ValueError, ParseException) as error:
        cause = " ".join(str(error).split()).replace("weekday literal", "value")  # Celery says that of every field
        raise ValueError(f"This is not a cron line: {cause}") from None
    return fields


def next_due(line: str, after: datetime) -> datetime:
    start, step, _ = crontab(**cron_fields(line)).remaining_delta(after, tz="UTC")
    due: datetime = start + step
    return due
