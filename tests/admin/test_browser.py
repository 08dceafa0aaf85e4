"""A newcomer's first observation, in Chromium, to a real `serve`."""

import json
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.clients import Client, http_client
from tests.support.clouds import Cloud
from tests.support.process import ADMIN_PASSWORD, GatewayProcess
from tests.support.services import require_program
from tests.support.upstream import Error, wait_until


@pytest.fixture
def page(tmp_path):
    chromium = require_program("chromium")
    with GatewayProcess(tmp_path) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
        page = browser.new_page(base_url=server.url, permissions=["clipboard-read", "clipboard-write"])
        problems, urls = [], []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: urls.append(request.url))
        expect.set_options(timeout=15_000)
        yield page
        browser.close()
    assert not problems
    assert not [url for url in urls if not url.startswith(f"{server.url}/")]
    assert "Traceback" not in server.output


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()
    page.wait_for_load_state()


def see(page, text):
    expect(page.locator("#main")).to_contain_text(text)


def test_from_the_first_login_to_a_probe_schedule(page, upstream):
    upstream.models = ["shaky", "steady"]
    upstream.script(Error(503, "The server is down."), model="shaky")
    log_in(page)
    see(page, "Three steps")

    connect(page, upstream)
    make_combo(page)
    secret = make_key(page)
    client = Client("chat", page.url.partition("/admin")[0], secret)
    listing = partial(http_client().get, f"{client.base_url}/v1/models", headers={"x-api-key": secret})
    wait_until(lambda: listing().is_success, 1)  # a new key works within a second
    assert "Hello from upstream." in client.post("smart").text

    follow(page, "Playground")
    page.get_by_label("Prompt", exact=True).fill("Hello?")
    press(page, "Send")
    expect(page.locator("#answer")).to_have_text("Hello from upstream.")
    follow(page, "See it in the request log")
    wait_until(lambda: page.reload() and page.locator("#result_list").count(), timeout=15)
    page.locator("#result_list tbody a").click()
    see(page, "The server is down")

    follow(page, "Schedules")
    follow(page, "Add probe schedule")
    for label, value in {"Name": "nightly", "Targets": "llamacpp/steady", "Cron": "0 3 * * *"}.items():
        page.get_by_label(label).fill(value)
    press(page, "Save")
    see(page, "was added successfully")

    follow(page, "Dashboard")
    see(page, "Top keys")
    expect(page.locator("#main")).not_to_contain_text("Three steps")
    assert page.evaluate("Object.keys(Chart.instances).length") == 6


def test_a_connections_form_shows_only_what_its_provider_uses(page):
    def fields_for(provider=None, way=None):
        if provider:
            with page.expect_response("**/defaults/"):
                page.get_by_label("Provider").select_option(provider)
        if way:
            page.get_by_label("Sign in with").select_option(way)
        return expect(page.locator("#connection_form fieldset").first.locator("label:visible"))

    def labels(*names):
        return ["Provider", *names, "Name", "Base URL", "URL called", "Enabled"]

    log_in(page)
    follow(page, "Add a connection")
    aws = "Region", "Sign in with", "Access key ID", "Secret access key", "Session token", "Role ARN", "External ID"
    oauth = "Sign in with", "Token URL", "Client ID", "Client secret", "Refresh token", "Scope"
    google = "Region", "Project", "Sign in with", "Credentials file"
    for choice, shown in [
        ((), ["API key"]),
        (("bedrock",), aws),
        ((None, "api_key"), ["Region", "Sign in with", "API key"]),
        (("azure-openai", "oauth"), oauth),
        (("openai",), ["API key"]),
        (("vertex",), google),
    ]:
        fields_for(*choice).to_have_count(len(labels(*shown)))
        fields_for().to_contain_text(labels(*shown))

    with Cloud() as cloud:
        page.get_by_label("Region").fill("europe-west4")
        page.get_by_label("Project").fill("acme")
        see(page, "https://europe-west4-aiplatform.googleapis.com/v1/projects/acme/locations/europe-west4/publishers")
        page.get_by_label("Credentials file").fill(json.dumps(cloud.credentials("service_account"), indent=2))
        page.get_by_label("Base URL").fill(cloud.url)
        press(page, "Save")
        fields_for().to_contain_text(labels(*google))
        cloud.outage = Error(503)
        press(page, "Test")
        see(page, "Getting a token failed.")
        cloud.outage = None
        page.get_by_label("Model to test").fill("claude-x")
        press(page, "Test")
        see(page, "claude-x answered a tiny prompt.")


def log_in(page):
    page.goto("/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(ADMIN_PASSWORD)
    page.keyboard.press("Enter")


def connect(page, upstream):
    follow(page, "Add a connection")
    page.get_by_label("Provider").select_option("llamacpp")
    page.get_by_label("API key").fill("made-up-credential")
    page.get_by_label("Base URL").fill(upstream.url)
    see(page, f"{upstream.url}/v1/chat/completions")
    press(page, "Save")
    see(page, "Now test it")
    press(page, "Test")
    see(page, "Works")
    press(page, "Fetch models")
    see(page, "They are now offered")


def make_combo(page):
    follow(page, "add a combo")
    page.get_by_label("Name").fill("smart")
    first, second = (page.locator(f"#id_targets-{index}-target") for index in range(2))
    first.press_sequentially("stea")
    expect(page.locator("#suggestions option")).to_have_text(["llamacpp/steady"])
    first.fill("llamacpp/steady")
    second.fill("llamacpp/shaky")
    press(page, "Move down")
    expect(page.locator("#targets-data .t-badge")).to_have_text(["Ready", "Ready"])
    follow(page, "Add another Target")
    page.locator("#id_targets-2-target").fill("demo")
    page.get_by_role("button", name="Move up").last.click()
    expect(second).to_have_value("demo")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    press(page, "Save")
    order = ["llamacpp/shaky", "llamacpp/steady", "demo/down", "demo/echo"]
    expect(page.locator("#plan strong")).to_have_text(order)


def make_key(page):
    follow(page, "Client keys")
    follow(page, "Add client key")
    page.get_by_label("Name").fill("app")
    page.get_by_label("Pick a model to add").fill("smart")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Allowed models")).to_have_value("smart")
    press(page, "Save")
    see(page, "Copy it now")
    press(page, "Copy")
    see(page, "Copied")
    return page.evaluate("navigator.clipboard.readText()")
