"""A user of the web application, and the history that such a user finds on a server."""

import json
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager

import yaml
from driver import http, zooparity
from onnx_models import Model
from playwright.sync_api import expect

SIDES = ["reference", "onednn"]
FAULT = "scaled-output:side=1,factor=1.5"

# The limit only keeps a broken test from hanging.
expect.set_options(timeout=120_000)


class User:
    """Counts clicks. Choosing files takes one, and the system's own dialogue is not counted."""

    def __init__(self, page, server):
        self.page, self.clicks = page, 0
        self.origin = f"http://{server.metrics_address}"

    def visit(self, path):
        return self.page.goto(self.origin + path)

    def click(self, role, name):
        self.clicks += 1
        self.page.get_by_role(role, name=name).first.click()

    def choose(self, button, files):
        with self.page.expect_file_chooser() as dialogue:
            self.click("button", button)
        dialogue.value.set_files(files)

    def refusal(self, field):
        return self.page.locator(f'[data-field="{field}"] > .refusal')

    def report(self):
        """That of the run whose page is open, once it has one."""
        expect(self.page.locator(".verdict")).to_be_visible()
        return json.load(http.open(f"{self.page.url}/report.json"))


@contextmanager
def logged_in(browser, server, **options):
    """A user who has followed the link. No page may throw, break its policy or leave the server."""
    problems = []

    def note(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    with browser.new_context(**options) as context:
        context.set_default_timeout(120_000)
        user = User(context.new_page(), server)
        requests = []
        user.page.on("request", lambda request: requests.append(request.url))
        user.page.on("console", note)
        # Playwright begins to catch the dialogue only some time after the first listener is added,
        # and a key that is pressed at once could open it before then.
        user.page.on("filechooser", lambda _: None)
        user.page.on("pageerror", lambda error: problems.append(error.stack))
        user.page.goto(server.link or user.origin)
        yield user
    assert problems == []
    assert [url for url in requests if not url.startswith(user.origin)] == []


def fetch(server, path, data=None, opener=http, **headers):
    """The status and the text. `data` makes it a POST, of bytes or of a form's fields."""
    if isinstance(data, dict):
        data = urllib.parse.urlencode(data, doseq=True).encode()
    request = urllib.request.Request(f"http://{server.metrics_address}{path}", data, headers)
    try:
        with opener.open(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def save_network(path, offset=0.0):
    """A large `offset` costs fp32 its digits, so the sides drift apart with no fault in either."""
    model = Model()
    x = model.Conv("x", model.weight(4, 3, 3, 3), name="conv")
    x = model.Sub(model.Add(x, [offset + 1.0]), [offset + 1.0])
    model.classify(model.Relu(x, name="relu"), 4)
    return model.save(path)


def run_suite(server, folder, cases, *flags, name="nightly", **labels):
    """`cases` has each one's settings by its name. A model that is not given is a small file."""
    for case, settings in cases.items():
        if "model" not in settings:
            save_network(folder / f"{case}.onnx", settings.get("offset", 0))
    models = [
        {"model": f"{case}.onnx", "name": case} | {k: v for k, v in own.items() if k != "offset"}
        for case, own in cases.items()
    ]
    suite = {"name": name, "sides": SIDES, "batch": 2, "models": models}
    (folder / "suite.yaml").write_text(yaml.safe_dump(suite))
    named = [f"--label={key}={value}" for key, value in {"branch": "main", **labels}.items()]
    return zooparity("suite", "suite.yaml", "--server", server.address, *named, *flags, cwd=folder)


def run_nights(server, folder):
    """Commits c0ffee0 to c0ffee4. One case breaks at the third, another drifts at the fourth."""
    for night in range(5):
        cases = {
            "steady": {},
            "breaks": {"inject": FAULT} if night >= 2 else {},
            "drifts": {"offset": 1e6 if night >= 3 else 0},
            "overflows": {"lr": 1e38, "steps": 3} if night == 4 else {},
        }
        done = run_suite(server, folder, cases, commit=f"c0ffee{night}")
        assert done.returncode == (night >= 2), done.stdout + done.stderr
