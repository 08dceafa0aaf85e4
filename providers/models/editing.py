"""What the admin remembers so that no edit is made twice, or in vain."""

from collections.abc import Iterable
from datetime import timedelta

from django.db import models
from django.utils import timezone


class SentForm(models.Model):
    """A form that added a row, so that the same form adds no second one."""

    digest = models.CharField(max_length=64, primary_key=True)
    row_id = models.CharField(max_length=40)
    sent_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest

    @classmethod
    def remember(cls, digest: str, row: models.Model) -> None:
        cls.objects.filter(sent_at__lt=timezone.now() - timedelta(days=1)).delete()
        cls(digest, str(row.pk)).save()


class FileEntry(models.Model):
    """A row that a config file named when it was last applied. The file knows it by name, and so does this."""

    model = models.CharField(max_length=100)
    name = models.CharField(max_length=100)
    path = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["model", "name"], name="one_file_per_row")]

    def __str__(self) -> str:
        return f"{self.name} in {self.path}"

    @classmethod
    def record(cls, path: str, rows: Iterable[models.Model]) -> None:
        """Makes `rows` the file's entries, in place of those that it had."""
        named = {(row._meta.label_lower, str(row)) for row in rows}
        if named == set(cls.objects.filter(path=path).values_list("model", "name")):
            return
        cls.objects.filter(path=path).delete()
        entries = [FileEntry(model=model, name=name, path=path) for model, name in named]
        FileEntry.objects.bulk_create(
            entries, update_conflicts=True, unique_fields=["model", "name"], update_fields=["path"]
        )

    @classmethod
    def of(cls, row: models.Model) -> "FileEntry | None":
        return cls.objects.filter(model=row._meta.label_lower, name=str(row)).first()
