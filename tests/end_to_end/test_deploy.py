"""The files under deploy/: each is checked by its own tool, and its commands are run."""

import json
import os
import re
import shlex
import shutil
import subprocess
import urllib.request
from pathlib import Path
from string import Template

import certificates
import pytest
import yaml
from driver import CPU_SIDES, TINY, Server, compare, eventually, http, zooparity
from fleet import Agent, Nats
from onnx_models import small_classifier
from prometheus import DEPLOY, Prometheus

TOKEN = "a-token-for-the-tests"


def run(*command, cwd=None, env=None):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def load(name):
    """The first document of a YAML file."""
    return next(yaml.safe_load_all((DEPLOY / name).read_text()))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def copy(tmp_path):
    """Of deploy/, as on a machine that has the package and a token."""
    folder = Path(shutil.copytree(DEPLOY, tmp_path / "deploy"))
    for unit in folder.glob("systemd/*.service"):
        edit(unit, "/usr/bin/zooparity", shutil.which("zooparity"))
    for name in ("kubernetes", "kubernetes-fleet"):
        (folder / name / "token").write_text(TOKEN)
    return folder


# By tool: the folder, the command, and a mistake (file, right, wrong) that it must notice.
CHECKS = {
    "promtool": (
        "prometheus",
        "promtool check config prometheus.yml",
        ("alerts.yml", "max_over_time", "most_over_time"),
    ),
    "actionlint": (
        "ci",
        "actionlint github-actions.yml",
        ("github-actions.yml", "hashFiles", "hashFolders"),
    ),
    "gitlab": (
        "ci",
        "check-jsonschema --builtin-schema vendor.gitlab-ci gitlab-ci.yml",
        ("gitlab-ci.yml", "always", "sometimes"),
    ),
    "compose": (
        "docker",
        "docker-compose --file compose.yaml --file compose.gpu.yaml config --quiet",
        ("compose.gpu.yaml", "reservations", "bookings"),
    ),
    "kubernetes": (
        "kubernetes",
        "kubernetes-validate --strict -k 1.33 server.yaml service.yaml benchmark.yaml",
        ("server.yaml", "livenessProbe", "alivenessProbe"),
    ),
    "kustomize": (
        "kubernetes",
        "kustomize build",
        ("kustomization.yaml", "service.yaml", "absent.yaml"),
    ),
    "compose fleet": (
        "docker",
        "docker-compose --file compose.yaml --file compose.fleet.yaml config --quiet",
        ("compose.fleet.yaml", "depends_on", "waits_on"),
    ),
    "kubernetes fleet": (
        "kubernetes-fleet",
        "kubernetes-validate --strict -k 1.33 agents.yaml nats.yaml",
        ("agents.yaml", "nodeSelector", "nodeChooser"),
    ),
    "kustomize fleet": (
        "kubernetes-fleet",
        "kustomize build",
        ("kustomization.yaml", "spec/tolerations", "spec/intolerances"),
    ),
    # Without that option, a key that systemd does not know is only a warning.
    "systemd": (
        "systemd",
        "systemd-analyze verify --recursive-errors=no ./zooparity.service "
        "./zooparity-benchmark.service ./zooparity-benchmark.timer",
        ("zooparity.service", "KillMode", "SlayMode"),
    ),
}


@pytest.mark.parametrize("tool", CHECKS)
def test_a_checker_accepts_our_files_and_rejects_a_mistake(copy, tool):
    folder, command, (name, right, wrong) = CHECKS[tool]
    checked = run(*command.split(), cwd=copy / folder)
    assert checked.returncode == 0, checked.stdout
    edit(copy / folder / name, right, wrong)
    checked = run(*command.split(), cwd=copy / folder)
    assert checked.returncode != 0
    assert wrong in checked.stdout


@pytest.mark.parametrize("name", ["faults.yml", "trends.yml", "service.yml", "fleet.yml"])
def test_the_alerts_pass_their_own_tests(name):
    checked = run("promtool", "test", "rules", DEPLOY / "prometheus/tests" / name)
    assert checked.returncode == 0, checked.stdout


def test_prometheus_accepts_the_settings_that_are_commented_out(copy):
    config = copy / "prometheus/prometheus.yml"
    config.write_text(re.sub(r"# ( *(- )?[a-z_]+:)", r"\1", config.read_text()))
    server, gateway = yaml.safe_load(config.read_text())["scrape_configs"]
    assert {"authorization", "tls_config"} <= set(server)
    assert gateway["honor_labels"]
    checked = run("promtool", "check", "config", "--syntax-only", config)
    assert checked.returncode == 0, checked.stdout


def unit(name):
    text = (DEPLOY / "systemd" / name).read_text().replace("\\\n", " ")
    return dict(re.findall(r"^(\w+)=(.*)$", text, re.M))


def unit_arguments(name, **variables):
    return shlex.split(Template(unit(name)["ExecStart"]).substitute(OPTIONS="", **variables))[1:]


def image_arguments():
    text = (DEPLOY / "docker/Dockerfile").read_text().replace("\\\n", " ")
    return json.loads(re.search(r"^CMD (.*)$", text, re.M)[1])


def compose_arguments():
    command = load("docker/compose.yaml")["services"]["zooparity"]["command"]
    return [re.sub(r"\$\{\w+:-(.*)\}", r"\1", argument) for argument in command]


def server_pod():
    return load("kubernetes/server.yaml")["spec"]["template"]["spec"]


def benchmark_pod():
    return load("kubernetes/benchmark.yaml")["spec"]["jobTemplate"]["spec"]["template"]["spec"]


def moved_to(folder, text):
    """With the paths of a machine or a container moved into `folder`."""
    (folder / "token").write_text(TOKEN + "\n")
    text = re.sub(r"/run/secrets/(zooparity/)?token", f"{folder}/token", text)
    return text.replace("/var/lib/zooparity", f"{folder}/state")


def serve(folder, arguments):
    """As `arguments` say, but on free ports of loopback."""
    command, *flags = re.sub(r"--(metrics-)?listen[ =]\S+", "", " ".join(arguments)).split()
    assert command == "serve"
    return Server(*(moved_to(folder, flag) for flag in flags))


SERVERS = {
    "image": image_arguments,
    "compose": compose_arguments,
    "kubernetes": lambda: server_pod()["containers"][0]["args"],
    "systemd": lambda: unit_arguments("zooparity.service"),
}


@pytest.mark.parametrize("where", SERVERS)
def test_a_server_starts_answers_its_probe_and_stops(tmp_path, where):
    with serve(tmp_path, SERVERS[where]()) as server:
        with http.open(f"http://{server.metrics_address}/healthz") as response:
            assert response.status == 200
        # Only systemd's draws its own token, which its user finds.
        assert (server.runs("list").returncode == 0) == (where == "systemd")
        token = server.token if where == "systemd" else TOKEN
        listed = zooparity(
            "runs", "list", "--server", server.address, env={"ZOOPARITY_TOKEN": token}
        )
        assert listed.returncode == 0, listed.stderr
    assert server.process.returncode == 0
    assert any((tmp_path / "state").iterdir())


def test_composes_fleet_runs_a_comparison(tmp_path):
    services = load("docker/compose.fleet.yaml")["services"]
    config = tmp_path / "nats.conf"
    config.write_text((DEPLOY / "docker/nats.conf").read_text().replace("/data", str(tmp_path)))
    with Nats(None, "--config", config, env={"NATS_TOKEN": TOKEN}) as nats:

        def arguments(service):
            text = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", " ".join(services[service]["command"]))
            return text.replace("nats://nats:4222", nats.url).replace("nats_token", "token").split()

        with (
            serve(tmp_path, arguments("zooparity")) as server,
            Agent(*(moved_to(tmp_path, flag) for flag in arguments("agent")[1:])),
        ):
            result = compare(**TINY, server=server.address, env={"ZOOPARITY_TOKEN": TOKEN})
    assert [host["host"] for host in result.report["hosts"]] == ["compose"]


def test_a_server_has_longer_to_stop_than_it_takes_to_drain():
    compose = load("docker/compose.yaml")["services"]["zooparity"]
    grace = {
        "compose": compose["stop_grace_period"].removesuffix("s"),
        "kubernetes": server_pod()["terminationGracePeriodSeconds"],
        "systemd": unit("zooparity.service")["TimeoutStopSec"],
    }
    default = re.search(r"--drain\D*(\d+)", zooparity("serve", "--help").stdout)
    for where, seconds in grace.items():
        drain = re.search(r"--drain[ =](\d+)", " ".join(SERVERS[where]())) or default
        assert int(seconds) > int(drain[1]), where


def test_composes_prometheus_scrapes_composes_server(tmp_path):
    config = moved_to(tmp_path, (DEPLOY / "docker/prometheus.yml").read_text())
    with (
        serve(tmp_path, compose_arguments()) as server,
        Prometheus(tmp_path, config.replace("zooparity:7461", server.metrics_address)) as scraper,
    ):
        assert eventually(lambda: scraper.values('up{job="zooparity"}')) == [1]


def test_compose_keeps_to_loopback_and_mounts_what_exists():
    services = load("docker/compose.yaml")["services"]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        sources = [volume.partition(":")[0] for volume in service["volumes"]]
        assert all((DEPLOY / "docker" / each).exists() for each in sources if each.startswith("."))
    [provider] = load("grafana/provisioning/dashboards/zooparity.yml")["providers"]
    mount = f"../grafana/dashboards:{provider['options']['path']}:ro"
    assert mount in services["grafana"]["volumes"]


BENCHMARKS = {
    "kubernetes": lambda: benchmark_pod()["containers"][0]["args"],
    "systemd": lambda: unit_arguments("zooparity-benchmark.service", SERVER="zooparity:7460"),
}


@pytest.mark.parametrize("where", BENCHMARKS)
def test_a_nightly_benchmark_feeds_the_trends(tmp_path, where):
    with serve(tmp_path, compose_arguments()) as server:
        arguments = [
            moved_to(tmp_path, argument).replace("zooparity:7460", server.address)
            for argument in BENCHMARKS[where]()
        ]
        # A run at the benchmark's size is too slow here, so it gets a side that cannot start.
        short = ["--only=resnet18_v1", "--backend=cudnn:device=200", "--backend=onednn"]
        secret = {"ZOOPARITY_TOKEN": TOKEN} if where == "systemd" else {}
        done = zooparity(*arguments, *short, env=secret)
        assert done.returncode == 3, done.stderr
        request = urllib.request.Request(
            f"http://{server.metrics_address}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}
        )
        with http.open(request) as response:
            assert 'tracked_runs_total{verdict="inconclusive"} 1\n' in response.read().decode()


def test_systemds_benchmark_runs_as_the_user_who_gets_the_servers_token():
    assert unit("zooparity-benchmark.service")["User"] == unit("zooparity.service")["User"]


def write_suite(text, **flags):
    """Into the working directory, for any processor, and with its own model alone."""
    Path("nets").mkdir(exist_ok=True)
    small_classifier().save("nets/classifier.onnx")
    suite = yaml.safe_load(text)
    *zoo, own = suite["models"]
    assert set(zoo) <= set(zooparity("models").stdout.split())
    suite |= {"sides": list(CPU_SIDES), "models": [own], **flags}
    Path("suite.yaml").write_text(yaml.safe_dump(suite))


def test_the_example_suite_passes_with_its_accepted_fault_uncommented():
    example = (DEPLOY / "ci/suite.yaml").read_text()
    write_suite(re.sub(r"^# (accept:| )", r"\1", example, flags=re.M))
    done = zooparity("suite", "suite.yaml", "--json", "report.json")
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(Path("report.json").read_text())
    assert [case["outcome"] for case in report["cases"]] == ["OUTCOME_PASS"] * 2
    assert report["unused_known_faults"] == ["strided-overrun"]


def github_script():
    steps = load("ci/github-actions.yml")["jobs"]["parity"]["steps"]
    return next(step["run"] for step in steps if step.get("name") == "Run the suite")


def jenkins_script():
    return re.search(r"sh '''(.*?)'''", (DEPLOY / "ci/Jenkinsfile").read_text(), re.S)[1]


# The script of each, and its variables on the main branch and in a pull request.
PIPELINES = {
    "github": (
        github_script,
        {"GITHUB_ACTIONS": "true", "GITHUB_REF_NAME": "main", "GITHUB_EVENT_NAME": "push"},
        {"GITHUB_HEAD_REF": "topic", "GITHUB_EVENT_NAME": "pull_request"},
    ),
    "gitlab": (
        lambda: load("ci/gitlab-ci.yml")["parity"]["script"][0],
        {"GITLAB_CI": "true", "CI_DEFAULT_BRANCH": "main", "CI_COMMIT_BRANCH": "main"},
        {"CI_MERGE_REQUEST_IID": "7"},
    ),
    "jenkins": (
        jenkins_script,
        {"JENKINS_URL": "http://jenkins", "BRANCH_NAME": "main"},
        {"CHANGE_ID": "7"},
    ),
}


def github_artifacts():
    steps = load("ci/github-actions.yml")["jobs"]["parity"]["steps"]
    [upload] = [step for step in steps if "upload-artifact" in step.get("uses", "")]
    return upload["with"]["path"].split()


def jenkins_artifacts():
    text = (DEPLOY / "ci/Jenkinsfile").read_text()
    return re.search(r"archiveArtifacts artifacts: '(.*?)'", text)[1].split(", ")


ARTIFACTS = {
    "github": github_artifacts,
    "gitlab": lambda: load("ci/gitlab-ci.yml")["parity"]["artifacts"]["paths"],
    "jenkins": jenkins_artifacts,
}


def published(system):
    """The files that a job's patterns match, and those in the folders that they match."""
    matches = [path for pattern in ARTIFACTS[system]() for path in Path().glob(pattern)]
    return {file for path in matches for file in [path, *path.rglob("*")] if file.is_file()}


@pytest.fixture(scope="module")
def ci_variables(tmp_path_factory):
    """Those of a job that is to use a server with TLS and a token."""
    folder = tmp_path_factory.mktemp("ci")
    files = certificates.make(folder)
    (folder / "token").write_text(TOKEN)
    flags = ["--tls-cert", files.server_cert, "--tls-key", files.server_key]
    with Server("--allow-injection", "--token-file", folder / "token", *flags) as server:
        yield {
            "ZOOPARITY_SERVER": server.address,
            "ZOOPARITY_TOKEN": TOKEN,
            "ZOOPARITY_TLS_CA": str(files.ca),
        }


@pytest.mark.parametrize("system", PIPELINES)
def test_a_ci_job_fails_on_a_fault_unless_main_has_it(ci_variables, system):
    script, on_main, in_pull_request = PIPELINES[system]
    example = (DEPLOY / "ci/suite.yaml").read_text()
    write_suite(example, name=system, seeds=[1], inject="scaled-output", keep_outputs=True)

    def job(**variables):
        return run("sh", "-ec", script(), env=ci_variables | on_main | variables)

    assert job(**in_pull_request).returncode == 1
    assert job().returncode == 1
    done = job()
    assert done.returncode == 1, done.stdout
    names = {"report.json", "junit.xml", "summary.md", "classifier-seed-1.html"}
    assert {file.name for file in published(system)} == names
    assert not any(Path().rglob("*.zpr"))
    samples = re.compile(r'"(predicted|values)":')
    assert samples.search(Path("parity/runs/classifier-seed-1.json").read_text())
    assert not any(samples.search(file.read_text()) for file in published(system))

    done = job(**in_pull_request)
    assert done.returncode == 0, done.stdout
    assert json.loads(Path("parity/report.json").read_text())["outcome"] == "OUTCOME_TOLERATED"
