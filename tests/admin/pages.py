"""Reading pages and sending their forms as a browser would."""

from html.parser import HTMLParser

CONNECTIONS, PROFILES = "/admin/providers/connection/", "/admin/providers/modelprofile/"
COMBOS, KEYS = "/admin/combos/combo/", "/admin/gateway/clientkey/"
LOG, USAGE, TOKENS = "/admin/evidence/requestlog/", "/admin/evidence/dailyusage/", "/admin/gateway/stafftoken/"


class Page(HTMLParser):
    """`text` is what is shown, `values` what the main form would send, and `links` where it leads."""

    def __init__(self, response):
        super().__init__()
        assert response.status_code == 200, response
        self.values, self.links, self.tags, self._words = {}, set(), set(), []
        self._in_form, self._select, self._textarea, self._in_code = False, None, None, False
        self.feed(response.text)
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        attrs, self._in_code = dict(attrs), tag in ("script", "style")
        self.tags.add(tag)
        if tag == "a" and attrs.get("href"):
            self.links.add(attrs["href"])
        if tag == "form":
            self._in_form = attrs.get("id", "").endswith("_form")
        elif self._in_form:
            self._control(tag, attrs, attrs.get("name"))

    def _control(self, tag, attrs, name):
        if tag == "input" and name and (attrs.get("type") != "checkbox" or "checked" in attrs):
            self.values[name] = attrs.get("value", "on" if "checked" in attrs else "")
        elif tag == "select":
            self._select = name
        elif tag == "option" and "selected" in attrs:
            self.values[self._select] = attrs["value"]
        elif tag == "textarea":
            self._textarea, self.values[name] = name, ""

    def handle_endtag(self, tag):
        self._textarea, self._in_code = None, False
        self._in_form &= tag != "form"

    def handle_data(self, data):
        if self._textarea:
            self.values[self._textarea] += data.removeprefix("\n").replace("\n", "\r\n")
        elif not self._in_code:
            self._words.append(data)


def text(client, path):
    return Page(client.get(path)).text


def submit(client, path, **changes):
    """Loads the form at `path`, and saves it with `changes`. A name's `__` stands for a hyphen."""
    changes = {name.replace("__", "-"): value for name, value in changes.items()}
    return client.post(path, Page(client.get(path)).values | changes | {"_save": ""})


def saved(client, path, **changes):
    response = submit(client, path, **changes)
    assert response.status_code == 302, Page(response).text
