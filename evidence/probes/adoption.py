"""The only way in which evidence changes routing: an operator adopts it."""

from evidence.probes.readings import Evidence
from providers.models import Connection, ModelProfile


class CannotAdopt(Exception):
    pass


def adopt(evidence: Evidence) -> ModelProfile:
    """Overrides `merge_messages` for that connection and model, citing the run."""
    if evidence.supports is None:
        raise CannotAdopt(f"Run {evidence.run_id} does not settle whether {evidence.target} needs merging.")
    connection = Connection.objects.filter(name=evidence.connection, provider=evidence.provider).first()
    if connection is None:
        raise CannotAdopt(f"The connection {evidence.connection} that was probed no longer exists.")
    adopted = {"adopted_merge": evidence.supports, "adopted_run": evidence.run_id}
    return ModelProfile.objects.update_or_create(connection=connection, name=evidence.model, defaults=adopted)[0]


def withdraw(profile: ModelProfile) -> str:
    """Removes an adopted override, and returns a sentence that says so."""
    done = f"Withdrew the override that {profile} had from probe run {profile.adopted_run}."
    profile.adopted_merge = profile.adopted_run = None
    profile.save(update_fields=["adopted_merge", "adopted_run"])
    return done
