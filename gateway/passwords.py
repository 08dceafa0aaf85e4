"""Ends a user's staff tokens with their password, since whoever knew the password could have made one."""

import logging

from django.contrib.auth.models import User

from gateway.models import StaffToken

logger = logging.getLogger(__name__)


def end_tokens(user: User) -> None:
    if ended := StaffToken.objects.filter(user=user).delete()[0]:
        logger.warning("The password of %s has changed, so their API tokens (%d) have ended.", user, ended)


class TokensEndWithPassword:
    """A password validator that refuses nothing. Django tells validators of each change, by whichever route."""

    def validate(self, password: str, user: User | None = None) -> None:
        pass

    def password_changed(self, password: str, user: User) -> None:
        end_tokens(user)

    def get_help_text(self) -> str:
        return "A change of password ends the user's API tokens."
