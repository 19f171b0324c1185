"""How a report shows in Python, and what a client says of a server of another release."""

import json
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import driver
import grpc
import pytest
import zooparity
from browser import chromium
from driver import CPU_SIDES, TINY
from google.protobuf import json_format
from zooparity.v1 import service_pb2 as api
from zooparity.v1 import service_pb2_grpc


@pytest.fixture
def light_client(monkeypatch):
    monkeypatch.setenv("ZOOPARITY_PROGRAM", "/nonexistent")


def compare(server, **flags):
    with zooparity.Client(server.address) as client:
        return client.compare(backend=CPU_SIDES, **TINY, **flags)


@pytest.mark.usefixtures("light_client")
@pytest.mark.parametrize("flags", [{}, {"budget": {"logits": 0}}, {"inject": "scaled-output"}])
def test_a_servers_report_prints_as_the_command_line_does(server, capsys, flags):
    report = compare(server, **flags)
    print(report)
    printed, shown = capsys.readouterr().out, server.runs("show", report.run_id).stdout
    # The command line goes on to say where the reproducer is.
    assert printed == shown.partition("\nThe server has a reproducer")[0]
    assert len(printed.splitlines()) < 50


def test_any_other_report_prints_through_the_program():
    run = driver.compare(**TINY)
    report = json_format.ParseDict(run.report, zooparity.Report())
    assert f"{report}\n" == run.output


@pytest.mark.usefixtures("light_client")
def test_a_changed_report_does_not_show_its_old_summary(server):
    report = compare(server)
    report.verdict, report.reason = zooparity.VERDICT_FAIL, "changed\x1b[2J"
    first, second = str(report).splitlines()
    assert first == repr(report) == f"<Report '{report.run_id}': VERDICT_FAIL, 'changed\\x1b[2J'>"
    assert "There is no summary" in second
    assert report._repr_html_() is None


def test_an_empty_report_still_prints():
    assert "is not the report of a run" in str(zooparity.Report())


@pytest.mark.parametrize("source", ["server", "program"])
def test_a_notebook_shows_the_page(server, monkeypatch, source):
    if source == "server":
        monkeypatch.setenv("ZOOPARITY_PROGRAM", "/nonexistent")
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    report = compare(server, inject="scaled-output", labels={"note": '"></iframe><b id=out>'})
    errors = []
    with chromium() as browser:
        page = browser.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.set_content(f"<h1>Notebook</h1>{report._repr_html_()}")
        frame = page.frame_locator("iframe")
        frame.locator("#tensors tbody tr").first.wait_for()
        assert report.findings[0].layer in frame.locator("body").inner_text()
        assert page.locator("#out").count() == 0
    assert errors == []


def test_render_prints_a_saved_report_and_refuses_another_file():
    run = driver.compare(**TINY)
    Path("report.json").write_text(json.dumps(run.report))
    assert driver.zooparity("render", "report.json").stdout == run.output
    assert run.report["run_id"] in driver.zooparity("render", "report.json", "--html").stdout
    Path("other.json").write_text("{}")
    assert driver.zooparity("render", "other.json").returncode == 2


@contextmanager
def server_of_release(release):
    class Other(service_pb2_grpc.ParityServicer):
        def ListModels(self, request, context):
            context.send_initial_metadata([("zooparity-version", release)] if release else [])
            if request.name:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no such model")
            return api.ListModelsResponse()

    other = grpc.server(ThreadPoolExecutor(2))
    service_pb2_grpc.add_ParityServicer_to_server(Other(), other)
    port = other.add_insecure_port("127.0.0.1:0")
    other.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        other.stop(0).wait()


@pytest.mark.parametrize(("release", "words"), [("9.9", "release 9.9"), ("", "an earlier one")])
def test_clients_say_once_that_the_server_is_of_another_release(release, words):
    with server_of_release(release) as address, zooparity.Client(address) as client:
        with pytest.warns(zooparity.ReleaseWarning) as caught:
            assert client.models() == client.models() == []
        [warning] = caught
        done = driver.zooparity("models", "--server", address)
    assert f"release {zooparity.__version__}, and the server at {address}" in str(warning.message)
    assert words in str(warning.message)
    assert (done.returncode, done.stderr) == (0, f"zooparity: {warning.message}\n")


def test_they_say_so_with_an_error_too():
    with server_of_release("9.9") as address, zooparity.Client(address) as client:
        with pytest.warns(zooparity.ReleaseWarning), pytest.raises(zooparity.BadRequestError):
            client.models("new")
        assert "release 9.9" in driver.zooparity("models", "new", "--server", address).stderr


def test_the_same_release_draws_no_word(server):
    with warnings.catch_warnings(action="error"):
        run_id = compare(server).run_id
        with zooparity.Client(server.address) as client:
            client.watch(run_id)
    assert server.runs("watch", run_id).stderr == ""


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import zooparity; zooparity.torch.compare"],
        ["-m", "zooparity.torch", __file__],
        ["-m", "pytest", "--zooparity"],
    ],
)
def test_without_pytorch_each_way_in_says_what_to_install(arguments):
    if find_spec("torch"):
        pytest.skip("this environment has PyTorch")
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode != 0
    assert "needs more packages: pip install torch" in done.stderr
