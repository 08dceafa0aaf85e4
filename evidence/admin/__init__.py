"""The probe's pages: schedules, runs and the evidence grid."""

from django.apps import apps
from django.contrib import admin
from django_celery_beat import admin as beat_pages  # noqa: F401

from evidence.admin import grid, runs, schedules  # noqa: F401

# Beat's own pages would let a user schedule any task with any arguments.
for model in apps.get_app_config("django_celery_beat").get_models():
    if admin.site.is_registered(model):
        admin.site.unregister(model)
