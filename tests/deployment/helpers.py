import re
import sqlite3
from contextlib import closing

import httpx2

from tests.support.clients import Client, http_client
from tests.support.gateway import KEY, connection
from tests.support.process import ADMIN_PASSWORD

PRICED = {"m": {"input_price": 1000, "output_price": 1000, "max_output_tokens": 7}}
COST = 0.018  # of the fake upstream's usual 11 + 7 tokens


def config_for(upstream):
    return {"connections": [connection("a", upstream, models=PRICED)], "keys": [{"name": "tests", "secret": KEY}]}


def ask(node, model="a/m", key=KEY, **options):
    return Client("chat", node.url, key).post(model, **options)


def readiness(node):
    return http_client().get(f"{node.url}/ready").status_code


def log_in(url, password=ADMIN_PASSWORD, headers=None):
    """The answer to the login form. Cookies are passed by hand, since a client would withhold secure ones."""
    with httpx2.Client(base_url=url, headers=headers, trust_env=False) as browser:
        token = re.search(r"csrftoken=(\w+)", browser.get("/admin/login/").headers["set-cookie"])[1]
        form = {"username": "admin", "password": password, "csrfmiddlewaretoken": token}
        return browser.post("/admin/login/", data=form, headers={"cookie": f"csrftoken={token}"})


def staff_headers(node):
    return {"authorization": "Bearer " + node.manage("drf_create_token", "admin").stdout.split()[2]}


def from_sqlite(home, query):
    with closing(sqlite3.connect(home / "turnout.sqlite3")) as database:
        return database.execute(query).fetchall()


def refusal(result):
    """The one line with which a command failed."""
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    return line
