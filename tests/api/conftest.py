import pytest
from django.contrib.auth.models import Permission, User
from rest_framework.test import APIClient

from gateway.models import StaffToken


def client_with(token):
    client = APIClient(headers={"authorization": f"Bearer {token}"})
    client.default_format = "json"
    return client


@pytest.fixture
def client_for(db):
    """An API client for a new user, who has the model permissions that are named."""

    def make(*permissions, **attributes):
        user = User.objects.create(username=f"user{User.objects.count()}", **{"is_staff": True} | attributes)
        user.user_permissions.set([Permission.objects.get(codename=name) for name in permissions])
        return client_with(StaffToken.issue(user))

    return make


@pytest.fixture
def api(client_for):
    return client_for(is_superuser=True)
