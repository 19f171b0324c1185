"""Who may read and submit through a browser, and `zooparity up`."""

import os
import re
import subprocess
import threading
import urllib.parse
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from browser import chromium
from driver import CPU_SIDES, TINY, Server, compare, eventually, zooparity
from playwright.sync_api import expect
from test_drawn_token import as_user, stranger
from web_user import fetch, logged_in

FORM = {"model": TINY["model"], "image-size": 32, "batch": 2, "backend": CPU_SIDES}
CHANGES = ["/new", "/uploads", "/runs/0/again", "/runs/0/cancel", "/suites/0/cancel"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@contextmanager
def another_port():
    """Serves an empty page on the same host, and notes the cookies that it is sent."""
    site = SimpleNamespace(cookies=None)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.cookies = self.headers["Cookie"]
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<body>another site</body>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        site.url = f"http://127.0.0.1:{listener.server_port}/"
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield site
        listener.shutdown()


def test_every_page_and_change_needs_the_token(server):
    for path in ["/", "/new", "/suites", "/zoo", "/diff", "/runs/0/history", "/assets/0/site.js"]:
        assert fetch(server, path, opener=stranger)[0] == 401
    for path in CHANGES:
        assert fetch(server, path, b"", stranger)[0] == 401


@pytest.mark.parametrize("flags", [(), ("--insecure",)], ids=["token", "insecure"])
def test_a_page_on_another_port_can_neither_submit_nor_read(browser, flags):
    attempts = """async ([origin, fields]) => {
      const body = new URLSearchParams(fields);
      const post = { method: "POST", body, mode: "no-cors", credentials: "include" };
      await fetch(`${origin}/new`, post).catch(() => {});
      const read = await fetch(origin, { credentials: "include" }).then(() => true, () => false);
      const loads = (tag, src) => new Promise((resolve) => document.body.append(Object.assign(
        document.createElement(tag),
        { src, onload: () => resolve(true), onerror: () => resolve(false) })));
      await loads("iframe", origin);
      return { read, script: await loads("script", `${origin}/assets/0/dropzone.js`) };
    }"""
    submit = """([origin, fields]) => {
      const form = Object.assign(document.createElement("form"),
        { method: "post", action: `${origin}/new` });
      for (const [name, value] of new URLSearchParams(fields)) {
        form.append(Object.assign(document.createElement("input"), { name, value }));
      }
      document.body.appendChild(form).submit();
    }"""
    with Server(*flags) as server, another_port() as site, logged_in(browser, server) as user:
        arguments = [user.origin, urllib.parse.urlencode(FORM, doseq=True)]
        page = user.page.context.new_page()
        page.goto(site.url)
        assert page.evaluate(attempts, arguments) == {"read": False, "script": False}
        assert "New comparison" not in page.frames[1].content()
        with page.expect_response(f"{user.origin}/new") as answer:
            page.evaluate(submit, arguments)
        assert answer.value.status == 403
        assert server.states() == {}
        # It was the site that was refused, and not the form.
        assert fetch(server, "/new", FORM)[0] == 200


def test_the_cookie_that_another_port_receives_changes_nothing(browser, server):
    with another_port() as site, logged_in(browser, server) as user:
        assert "token" not in user.page.url
        page = user.page.context.new_page()
        page.goto(site.url)
        assert page.evaluate("localStorage.length") == 0
        status, text = fetch(server, "/new", opener=stranger, Cookie=site.cookies)
        assert (status, "zooparity-key" in text) == (200, False)
        for path in CHANGES:
            assert fetch(server, path, b"", stranger, Cookie=site.cookies)[0] == 401


def test_a_browser_that_was_given_the_token_as_a_password_submits(browser, server):
    with browser.new_context(
        http_credentials={"username": "", "password": server.token}
    ) as context:
        page = context.new_page()
        page.goto(f"http://{server.metrics_address}/new?{urllib.parse.urlencode(FORM, True)}")
        page.get_by_role("button", name="Run the comparison").click()
        expect(page.locator(".verdict")).to_have_text("pass")


def test_without_fetch_metadata_the_origin_decides():
    with Server("--public-url", "http://parity.example.com/z") as server:
        for origin, status in [
            (f"http://{server.metrics_address}", 404),
            ("http://parity.example.com", 404),
            ("http://parity.example.com:3000", 403),
            ("http://127.0.0.1:1", 403),
            ("null", 403),
        ]:
            assert fetch(server, "/runs/0/cancel", b"", Origin=origin)[0] == status, origin


def test_a_name_that_was_pointed_at_the_server_opens_nothing_to_a_browser(server):
    def status(of, path, host, **headers):
        return fetch(of, path, opener=stranger, Host=host, **headers)[0]

    browser = {"Accept-Language": "en"}
    assert status(server, "/metrics", "rebound.example.com", **browser) == 403
    assert status(server, "/metrics", "scraped.example.com") == 200
    with Server("--insecure", "--public-url", "http://parity.example.com") as open_to_all:
        assert status(open_to_all, "/", "rebound.example.com:7461", **browser) == 403
        for host in ["parity.example.com:80", "localhost:1", "gpu-host", "10.0.0.1:1", "[::1]:1"]:
            assert status(open_to_all, "/", host, **browser) == 200


def test_every_link_is_relative_so_that_a_proxy_may_add_a_prefix(server):
    run = compare(server=server.address, **TINY).report["run_id"]
    for path in ["/", "/new", "/suites", "/zoo", f"/runs/{run}", f"/diff?before={run}&after={run}"]:
        links = re.findall(r'(?:href|src|action)="([^"]*)"', fetch(server, path)[1])
        assert links
        for link in links:
            target = urllib.parse.urljoin(f"http://proxy/prefix{path}", link)
            assert target.startswith(("http://proxy/prefix/", "data:")), (path, link)


@contextmanager
def up():
    """Gives the address that it prints, and the link that it hands to the browser."""
    opener = Path("browser").absolute()
    opener.write_text('#!/bin/sh\necho "$1" >draft && mv draft opened\n')
    opener.chmod(0o755)
    environment = {**os.environ, "BROWSER": str(opener), "XDG_STATE_HOME": str(Path.cwd())}
    command = ["zooparity", "up", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"listening on (\S+),", process.stdout.readline())[1]
            eventually(Path("opened").exists)
            yield address, Path("opened").read_text().strip()
        finally:
            process.terminate()
    Path("opened").unlink()


def test_up_opens_a_form_that_is_ready_and_keeps_its_runs(browser):
    with up() as (address, link), browser.new_context() as context:
        assert zooparity("token", "--server", address).stdout.strip() not in link
        page = context.new_page()
        page.goto(link)
        page.get_by_label("image size").fill("32")
        page.get_by_role("button", name="Run the comparison").click()
        expect(page.locator(".verdict")).to_have_text("pass")
        again = zooparity("up", "--listen", address)
        assert (again.returncode, "already listening" in again.stdout) == (0, True)
    with up() as (address, _):
        assert "resnet18_v1" in zooparity("runs", "list", "--server", address).stdout


def test_the_link_on_the_browsers_command_line_admits_no_other_user():
    script = """import http.client, sys, urllib.parse
link = urllib.parse.urlsplit(sys.argv[1])
connection = http.client.HTTPConnection(link.netloc)
connection.request("GET", f"{link.path}?{link.query}")
print(connection.getresponse().status)"""

    def status(link, *prefix):
        command = [*prefix, "/usr/bin/python3", "-c", script, link]
        return int(subprocess.run(command, capture_output=True, check=True).stdout)

    with up() as (_, link):
        assert status(link, *as_user(12345)) == 401
        assert status(link + "0") == 401
        assert status(link) == 200
