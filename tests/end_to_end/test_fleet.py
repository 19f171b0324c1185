"""A server that hands its runs to agents, through a real NATS."""

import re
import signal
from pathlib import Path

import pytest
import yaml
from browser import chromium, opened
from driver import (
    CPU_SIDES,
    TINY,
    children,
    compare,
    compare_file,
    eventually,
    pack_noise,
    repeatable,
    start_compare,
    zooparity,
)
from fleet import IMPATIENT, Eavesdropper, Fleet
from onnx_models import small_classifier
from zooparity import GATE_OVER_BUDGET, GATE_TOLERATED, VERDICT_PASS, Client
from zooparity.v1.service_pb2 import SubmitRunRequest

FAULT = "scaled-output:layer=stem.conv"


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path, "--agent-wait", 1) as running:
        yield running


def hosts_of(result):
    return [host["host"] for host in result.report["hosts"]]


def test_a_run_gives_the_same_bits_through_the_fleet_as_locally(fleet, sides):
    fleet.add("a")
    remote = fleet.compare(sides, steps=2)
    assert (remote.code, hosts_of(remote)) == (0, ["a"])
    assert repeatable(remote.report) == repeatable(compare(sides, **TINY, steps=2).report)
    assert "It ran on a." in remote.output
    assert not children(fleet.server.process.pid, "judge")


def test_files_reach_an_agent_once(fleet, tmp_path):
    fleet.add("a", flags=["--cache", tmp_path / "cache"])
    model = small_classifier()
    model.MatMul(
        model.MatMul(model.nodes[-1].output[0], model.weight(5, 1 << 16)), model.weight(1 << 16, 5)
    )
    flags = {"model": model.save(tmp_path / "net.onnx"), "data": pack_noise(tmp_path), "batch": 2}

    local = compare_file(**flags)

    def pieces_fetched():
        with Eavesdropper(fleet.nats, "zooparity.fetch") as fetches:
            result = compare_file(**flags, server=fleet.server.address)
            assert result.report["inputs_digest"] == local.report["inputs_digest"]
            return len(fetches.heard())

    assert pieces_fetched() > 5
    fleet.agents["a"].end()
    fleet.agents["a"].start()
    assert pieces_fetched() == 0


def test_a_crashed_worker_is_a_result_and_is_not_retried(fleet):
    fleet.add("a", "b")
    result = fleet.compare(inject="sticky-fault", reproducers="saved")
    assert [finding["kind"] for finding in result.report["findings"]] == ["FINDING_KIND_CRASHED"]
    counts = re.findall(r"zooparity_host_runs_total.* (\d+)", fleet.server.metrics())
    assert sum(map(int, counts)) == 1
    [file] = Path("saved").iterdir()
    assert zooparity("replay", file, "--server", fleet.server.address).returncode == 1


def test_a_run_goes_to_a_host_that_can_do_it_or_says_that_none_can(fleet, has_gpu):
    assert "none is up" in fleet.compare().errors
    fleet.add("small", flags=["--kind", "laptop", "--memory-limit", 512])
    assert "512 MiB of memory" in fleet.compare(batch=64, image_size=224).errors
    fleet.add("large", flags=["--kind", "rack"])
    assert hosts_of(fleet.compare(host_kind="rack")) == ["large"]
    assert hosts_of(fleet.compare(host="small")) == ["small"]
    nobody = fleet.compare(host_kind="tpu")
    assert nobody.code == 3
    assert "small: of the kind laptop" in nobody.errors
    if not has_gpu:
        assert "large, small: cudnn is unavailable" in fleet.compare(["onednn", "cudnn"]).errors


def test_a_lone_server_refuses_the_flags_of_a_fleet(server):
    assert "--queue" in compare(each_host=True, server=server.address).errors
    assert zooparity("hosts", "list", "--server", server.address).returncode == 2


@pytest.mark.parametrize("flags", [{}, {"inject": FAULT}, {"inject": FAULT, "until_fail": True}])
def test_seeds_are_spread_and_add_up_as_on_one_machine(fleet, flags):
    fleet.add("a", "b")
    remote, local = fleet.compare(seeds=9, **flags), compare(**TINY, seeds=9, **flags)

    def outcome(result):
        report = result.report
        findings = [(f["layer"], f["seed"], f["frequency"]) for f in report["findings"]]
        return result.code, report["reason"], report["seeds"], findings, repeatable(report)

    assert outcome(remote) == outcome(local)
    assert sum(host["seeds"] for host in remote.report["hosts"]) == (
        2 if "until_fail" in flags else 9
    )


def test_a_suite_and_a_hosts_slots_run_side_by_side(fleet):
    fleet.add("a", flags=["--slots", 2])
    fleet.add("b")
    size = {"batch": 2, "image-size": 32, "classes": 10, "repeat": 1000000}
    suite = {"sides": list(CPU_SIDES), "seeds": [1, 2, 3, 4], "models": [TINY["model"]], **size}
    Path("suite.yaml").write_text(yaml.safe_dump(suite))
    with fleet.start("suite", "suite.yaml") as client:
        eventually(lambda: list(fleet.server.states().values()).count("running") == 3)
        client.send_signal(signal.SIGINT)
    assert list(fleet.server.states().values()) == ["cancelled"] * 4
    eventually(lambda: not fleet.busy())


def test_one_faulty_host_of_eight_is_singled_out_and_can_be_drained(fleet):
    fleet.add(*"abcdefg")
    healthy = fleet.compare(each_host=True)
    assert (healthy.code, hosts_of(healthy)) == (0, list("abcdefg"))
    assert len({host["fingerprint"] for host in healthy.report["hosts"]}) == 1

    fleet.add("h", flags=["--inject", FAULT])
    result = fleet.compare(each_host=True)
    assert (result.code, len(result.report["hosts"])) == (1, 8)
    [suspect] = [
        host for host in result.report["hosts"] if host["suspect"] or host["first_other_bits"]
    ]
    assert (suspect["host"], suspect["suspect"]) == ("h", True)
    assert "stem.conv, forward" in suspect["first_other_bits"]
    assert result.report["findings"][0]["layer"] == "stem.conv"
    assert re.findall(r'host_suspect\{host="(\w)".* 1', fleet.server.metrics()) == ["h"]

    assert fleet.hosts("drain", "h").returncode == 0
    fleet.server.end(signal.SIGKILL)
    fleet.server.start()
    eventually(lambda: len(re.findall(r"host_up.* 1", fleet.server.metrics())) == 8)
    assert "up, drained, suspect in run " + result.report["run_id"] in fleet.hosts("list").stdout
    assert fleet.compare(seeds=16).code == 0
    assert hosts_of(fleet.compare(each_host=True)) == list("abcdefg")
    assert fleet.compare(host="h").code == 1
    assert fleet.hosts("resume", "h").returncode == 0
    assert "suspect" not in fleet.hosts("list").stdout
    assert fleet.hosts("drain", "z").returncode == 2


def test_the_html_report_has_a_row_for_each_host(fleet, tmp_path):
    fleet.add("a", "b")
    fleet.add("c", flags=["--inject", FAULT])
    result = fleet.compare(each_host=True, html=tmp_path / "report.html")
    with chromium() as browser, opened(browser, (tmp_path / "report.html").as_uri()) as page:
        rows = page.locator("#hosts tbody tr").all()
        cells = [row.locator("td").all_text_contents() for row in rows]
    assert [(row[0], row[3]) for row in cells] == [("c", "fail"), ("a", "pass"), ("b", "pass")]
    assert cells[0][5].endswith("failed in 6 of 6 runs")
    assert [row[4] for row in cells] == [
        f"{int(host['fingerprint']):016x}" for host in result.report["hosts"]
    ]
    assert cells[0][5].startswith("suspect differs from")


def test_the_python_client_lists_drains_and_resumes_hosts(fleet):
    fleet.add("a", "b")
    with Client(fleet.server.address) as client:
        assert client.drain("a").drained
        assert {host.name: host.drained for host in client.hosts()} == {"a": True, "b": False}
        report = client.compare(backends=CPU_SIDES, each_host=True, progress=False, **TINY)
        assert (report.verdict, [each.host for each in report.hosts]) == (VERDICT_PASS, ["b"])
        assert not client.resume("a").drained


def test_a_known_fault_excuses_no_host_without_a_verdict(fleet):
    fleet.add("a", flags=["--inject", FAULT])
    fleet.add("b", flags=["--memory-limit", 1])
    known = {"name": "known", "reason": "planted", "layer": "stem.conv"}
    suite = {"sides": list(CPU_SIDES), "each_host": True, "accept": [known]}
    flags = {key: value for key, value in TINY.items() if key != "seed"}

    def code_on(*hosts):
        models = [{"name": "tiny", **flags, "host": list(hosts)}]
        Path("suite.yaml").write_text(yaml.safe_dump({**suite, "models": models}))
        done = zooparity("suite", "suite.yaml", "--server", fleet.server.address)
        assert done.returncode != 2, done.stderr
        return done.returncode

    assert (code_on("a"), code_on("a", "b")) == (0, 3)


def test_a_fault_of_all_hosts_or_of_a_host_without_its_like_makes_none_suspect(fleet):
    fleet.add("a", "b")
    everywhere = fleet.compare(each_host=True, inject=FAULT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "7")
        fleet.add("unlike", flags=["--inject", FAULT])
    alone = fleet.compare(each_host=True)
    for result in (everywhere, alone):
        assert result.code == 1
        assert not any(host["suspect"] for host in result.report["hosts"])
    assert len({host["group"] for host in alone.report["hosts"]}) == 2


def test_a_fault_of_all_hosts_hides_none_of_a_single_host(fleet):
    fleet.add("a")
    fleet.add("b", flags=["--inject", "stray-element:layer=head.dense"])
    report = fleet.compare(each_host=True, inject=FAULT).report
    assert [finding["layer"] for finding in report["findings"]] == ["stem.conv", "head.dense"]
    assert [host["host"] for host in report["hosts"] if host["suspect"]] == ["b"]


def run_as_a_suite(fleet, **keys):
    flags = {key: value for key, value in TINY.items() if key != "seed"}
    suite = {"sides": list(CPU_SIDES), "models": [{"name": "tiny", **flags}], **keys}
    Path("suite.yaml").write_text(yaml.safe_dump(suite))
    done = zooparity("suite", "suite.yaml", "--server", fleet.server.address)
    assert done.returncode != 2, done.stderr
    with Client(fleet.server.address) as client:
        return done.returncode, client.report(client.runs()[0].run_id)


def test_a_known_fault_that_is_larger_on_one_host_fails(fleet):
    fleet.add("a", flags=["--inject", FAULT])
    fleet.add("b", flags=["--inject", FAULT + ",factor=2"])
    known = {"name": "known", "reason": "planted", "layer": "stem.conv", "largest_error": 0.01}
    code, report = run_as_a_suite(fleet, each_host=True, accept=[known])
    assert (code, report.findings[0].detail[:5]) == (1, "on b;")


def test_a_budget_holds_for_each_host(fleet):
    fleet.add("a", flags=["--inject", FAULT])
    fleet.add("b", flags=["--inject", FAULT + ",factor=2"])
    known = {"name": "known", "reason": "planted", "layer": "stem.conv"}
    code, report = run_as_a_suite(fleet, each_host=True, accept=[known], budgets={"forward": 0.2})
    assert (code, report.gate) == (1, GATE_OVER_BUDGET)
    assert "The budget 'forward' was exceeded on b." in report.notes


def test_a_tolerated_finding_does_not_end_until_fail(fleet):
    fleet.add("a", flags=["--inject", FAULT])
    known = {"name": "known", "reason": "planted", "layer": "stem.conv"}
    request = {**TINY, "backends": CPU_SIDES, "seeds": 4, "until_fail": True}
    submission = SubmitRunRequest(comparison={**request, "known_faults": [known]})
    with Client(fleet.server.address) as client:
        # Only a suite file or the API itself can name a known fault.
        run = client._connection.call(client._stub.SubmitRun, submission)
        report = client.report(client.watch(run.run_id, progress=False).run_id)
    assert (report.gate, len(report.seeds)) == (GATE_TOLERATED, 4)


def test_a_cancelled_run_says_what_its_parts_had_found(fleet):
    fleet.add("a", "frozen")
    fleet.agents["frozen"].process.send_signal(signal.SIGSTOP)
    client = start_compare(**TINY, each_host=True, inject=FAULT, server=fleet.server.address)
    run_id = fleet.server.await_run("running")
    eventually(fleet.parts)
    fleet.server.runs("cancel", run_id)
    assert "it had found side 1" in client.communicate()[1]
    assert not fleet.parts()


def test_a_run_whose_agents_keep_vanishing_is_given_up(tmp_path):
    with Fleet(tmp_path, *IMPATIENT) as fleet:
        fleet.add("a")
        client = start_compare(**TINY, repeat=1000000, server=fleet.server.address)
        for _ in range(5):
            eventually(fleet.busy)
            fleet.agents["a"].end()
            fleet.agents["a"].start()
        _, errors = client.communicate()
    assert client.returncode == 3
    assert "vanished during each of 5 attempts" in errors
