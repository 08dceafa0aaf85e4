"""What the gateway itself stores about connections: tokens, holds, and what it has learned."""

from django.db import models

from providers.models.connection import Connection


class StoredToken(models.Model):
    """The latest token issued for some credentials. It is apart from the connection, which a config file may reset."""

    key = models.CharField(max_length=64, primary_key=True, help_text="A digest of whom it was issued to.")
    encrypted = models.TextField(blank=True)
    expires_at = models.FloatField(default=0)
    claimed_until = models.FloatField(default=0, help_text="Until then, some process is renewing it.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"token {self.key[:8]}"


class HoldRow(models.Model):
    """A stored hold. It outlives `until`, keeping the back-off level, until a trial request succeeds."""

    until = models.DateTimeField()
    since = models.DateTimeField()
    level = models.PositiveSmallIntegerField(default=0, help_text="How many times the wait has doubled.")
    binding = models.BooleanField(default=False, help_text="The upstream itself stated the wait.")
    category = models.CharField(max_length=50)
    reason = models.TextField()

    class Meta:
        abstract = True


class Cooldown(HoldRow):
    """Holds a whole connection."""

    connection = models.OneToOneField(Connection, models.CASCADE)

    class Meta:
        ordering = ["-until"]

    def __str__(self) -> str:
        return str(self.connection)


class Lockout(HoldRow):
    """Holds one model on one connection, for every client key or for one."""

    connection = models.ForeignKey(Connection, models.CASCADE)
    model = models.CharField(max_length=200)
    key = models.CharField(
        max_length=200, blank=True, default="", help_text="The one client key that it holds. Empty for every key."
    )

    class Meta:
        ordering = ["-until"]
        constraints = [models.UniqueConstraint(fields=["connection", "model", "key"], name="one_lockout_per_key")]

    def __str__(self) -> str:
        return f"{self.connection}/{self.model}" + (f" for the key {self.key}" if self.key else "")


class LearnedRepair(models.Model):
    """A change to requests that a model's rejection asked for, and that worked."""

    connection = models.ForeignKey(Connection, models.CASCADE)
    model = models.CharField(max_length=200)
    key = models.CharField(max_length=200, blank=True, help_text="The client key that it is for. Empty for every key.")
    subject = models.CharField(max_length=32, help_text="A digest of what it changes.")
    repair = models.JSONField(default=dict)
    expires_at = models.DateTimeField(null=True, help_text="Empty once it is kept for good.")

    class Meta:
        ordering = ["connection", "model", "key", "id"]
        default_permissions = ("view", "change", "delete")
        constraints = [
            models.UniqueConstraint(fields=["connection", "model", "key", "subject"], name="one_repair_per_subject")
        ]

    def __str__(self) -> str:
        return f"a repair for {self.target}"

    @property
    def target(self) -> str:
        return f"{self.connection}/{self.model}"


class LearnedWindow(models.Model):
    """The context window that a model was caught cutting one key's prompt to."""

    connection = models.ForeignKey(Connection, models.CASCADE)
    model = models.CharField(max_length=200)
    key = models.CharField(max_length=200, help_text="The client key whose prompt was cut.")
    tokens = models.PositiveIntegerField()
    expires_at = models.DateTimeField()

    class Meta:
        ordering = ["connection", "model", "key"]
        default_permissions = ("view", "delete")
        constraints = [models.UniqueConstraint(fields=["connection", "model", "key"], name="one_window_per_key")]

    def __str__(self) -> str:
        return f"the window of {self.target}"

    @property
    def target(self) -> str:
        return f"{self.connection}/{self.model}"
