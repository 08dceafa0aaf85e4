"""Keeps one django-celery-beat entry for each probe schedule, by whichever route it is edited."""

from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.utils import timezone
from django_celery_beat.models import CrontabSchedule, PeriodicTask

from evidence.models import ProbeSchedule
from evidence.probes.cron import cron_fields


@receiver(post_save, sender=ProbeSchedule)
def schedule_saved(instance: ProbeSchedule, raw: bool, **_: object) -> None:
    if raw:  # a dump that is being loaded has the entry already
        return
    fields = cron_fields(instance.cron)
    if fields["hour"].isdigit():
        # Beat loads an entry with a bare hour only near that hour, so a missed run would come just before the next.
        fields["hour"] += f"-{fields['hour']}"
    crontab, _created = CrontabSchedule.objects.get_or_create(**fields, timezone="UTC")
    entry = {
        "task": "evidence.tasks.run_schedule",
        "args": f"[{instance.pk}]",
        "crontab": crontab,
        "enabled": instance.enabled,
        "last_run_at": timezone.now(),  # or beat would catch up on times that only the new cron line has
    }
    PeriodicTask.objects.update_or_create(name=_entry_name(instance), defaults=entry)


@receiver(post_delete, sender=ProbeSchedule)
def schedule_deleted(instance: ProbeSchedule, **_: object) -> None:
    PeriodicTask.objects.filter(name=_entry_name(instance)).delete()


def _entry_name(schedule: ProbeSchedule) -> str:
    return f"probe schedule {schedule.pk}"
