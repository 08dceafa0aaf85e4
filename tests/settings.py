"""The real settings, with a throwaway home and an SQLite file that the gateway's threads can share."""

import atexit
import os
import shutil
import tempfile

_home = tempfile.mkdtemp(prefix="turnout-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
for _name in [name for name in os.environ if name.startswith("TURNOUT_") or name in ("DATABASE_URL", "REDIS_URL")]:
    del os.environ[_name]
os.environ["TURNOUT_HOME"] = _home

from gateway.settings import *  # noqa: E402, F403
from gateway.settings import DATABASES  # noqa: E402

DATABASES["default"]["TEST"] = {"NAME": f"{_home}/test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
