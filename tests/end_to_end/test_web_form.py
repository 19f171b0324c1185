"""The form for a new comparison, in a real browser."""

import base64
import json
import re
import socket
from pathlib import Path

import pytest
from browser import chromium
from driver import CPU_SIDES, Server, compare_file, pack_noise, png, zooparity
from onnx_models import save_with_external_data, small_classifier
from playwright.sync_api import expect
from web_user import fetch, logged_in

RUN = "Run the comparison"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def user(browser, server):
    with logged_in(browser, server) as visitor:
        yield visitor


def drop(user, field, files):
    """`files` has the bytes of each name."""
    make = """(files) => {
      const transfer = new DataTransfer();
      for (const [name, text] of Object.entries(files)) {
        transfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt())], name));
      }
      return transfer;
    }"""
    encoded = {name: base64.b64encode(data).decode() for name, data in files.items()}
    transfer = user.page.evaluate_handle(make, encoded)
    user.page.dispatch_event(f'[data-field="{field}"] .zone', "drop", {"dataTransfer": transfer})


def test_a_new_user_uploads_a_model_and_photos_and_reads_the_verdict(user):
    model = small_classifier().save(Path("net.onnx"))
    packed = pack_noise(Path())
    Path("images/README.txt").write_text("These are not photos.")
    user.click("link", "New comparison")
    user.choose("Choose files for the model", model)
    user.choose("Choose a folder", "images")
    expect(user.page.locator("li", has_text="README.txt")).to_contain_text("not a photo")
    user.click("button", RUN)
    expect(user.page.locator(".verdict")).to_have_text("pass")
    assert user.clicks <= 5

    # The command line makes the same batch and labels of that folder.
    report = user.report()
    same = compare_file(model=model, data=packed, seed=report["seed"])
    assert report["inputs_digest"] == same.report["inputs_digest"]


def test_the_form_is_ready_as_it_stands(user, has_gpu):
    user.visit("/new?image-size=32&batch=2")
    user.click("button", RUN)
    request = user.report()["comparison"]
    assert request["model"] == "resnet18_v1"
    assert request["backends"] == (["onednn", "cudnn"] if has_gpu else list(CPU_SIDES))


def test_a_comparison_is_submitted_by_keyboard_alone(user):
    def tab_to(selector):
        for _ in range(60):
            user.page.keyboard.press("Tab")
            if user.page.evaluate("(wanted) => document.activeElement.matches(wanted)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to('[href$="new"]')
    user.page.keyboard.press("Enter")
    user.page.wait_for_url("**/new")
    tab_to(".choose")
    with user.page.expect_file_chooser() as dialogue:
        user.page.keyboard.press("Enter")
    dialogue.value.set_files(small_classifier().save(Path("net.onnx")))
    tab_to("#add-side")
    user.page.keyboard.press("Enter")
    user.page.keyboard.type("reference")
    tab_to("summary")
    user.page.keyboard.press("Enter")
    tab_to('[data-key="threads"]')
    user.page.keyboard.type("1")
    tab_to("#steps")
    user.page.keyboard.type("2\n")
    request = user.report()["comparison"]
    assert (request["backends"][2], request["steps"]) == ("reference:threads=1", 2)


def test_each_refusal_shows_beside_its_field_and_nothing_is_lost(user):
    user.visit("/new?steps=0&batch=two&lr=-1")
    user.page.get_by_text("More settings").click()
    drop(user, "model", {"net.onnx": small_classifier().proto().SerializeToString()})
    user.click("button", RUN)
    expect(user.refusal("batch")).to_contain_text("'two' is not a whole")
    expect(user.refusal("steps")).to_contain_text("must be from 1 to 10000")
    expect(user.refusal("lr")).to_be_visible()
    expect(user.page.locator("#batch")).to_be_focused()

    for field in ("batch", "steps", "lr"):
        user.page.locator(f"#{field}").fill("")
    drop(user, "data", {"good.png": png(1), "torn.png": png(2)[:100]})
    user.click("button", RUN)
    expect(user.refusal("data")).to_contain_text("torn.png")
    expect(user.page.locator(".refusal:not(:empty)")).to_have_count(1)

    user.click("button", "Remove torn.png")
    user.click("button", RUN)
    assert user.report()["comparison"]["data"] == "photos.rec"


SMALL_LINK = "/new?model=mobilenet0.25&batch=2&image-size=32&seed=1"


def test_a_link_is_submitted_whole_or_refused(user):
    user.visit(
        f"{SMALL_LINK}&budget=forward=1&budget=logits=1e-12&label=a=1&label=b=2&stress=false"
    )
    user.click("button", RUN)
    report = user.report()
    assert report["gate"] == "GATE_OVER_BUDGET"
    assert report["comparison"]["labels"] == {"a": "1", "b": "2"}
    assert not report["comparison"].get("stress")

    for query, field, words in [
        ("backend=onednn&backend=onednn:dtpye=bf16", "backend", "dtpye"),
        ("backend=onednn&backend=onednn:dtype=bf17", "backend", "bf17"),
        ("backend=onednn&backend=cudnnn", "backend", "cudnnn"),
        ("mode=infer", "mode", "training or inference"),
    ]:
        user.visit(f"{SMALL_LINK}&{query}")
        user.click("button", RUN)
        expect(user.refusal(field)).to_contain_text(words)
    for query in ("step=3", "seed=2", "stress=no"):
        assert user.visit(f"{SMALL_LINK}&{query}").status == 400


def test_after_going_back_the_form_submits_the_sides_that_it_shows(user):
    user.visit(SMALL_LINK)
    user.page.get_by_label("Backend").last.select_option("reference")
    user.click("button", RUN)
    user.report()
    user.page.go_back()
    shown = user.page.get_by_label("Backend").last.input_value()
    user.click("button", RUN)
    assert user.report()["comparison"]["backends"][1].partition(":")[0] == shown


def test_two_photos_of_one_name_are_not_taken_for_one(user):
    user.visit(SMALL_LINK)
    for seed in (1, 2):
        drop(user, "data", {"1.png": png(seed)})
    user.click("button", RUN)
    expect(user.refusal("data")).to_contain_text("two different files are named 1.png")


def test_the_form_asks_for_a_models_external_data(user):
    model = save_with_external_data(small_classifier(), Path("net.onnx"))
    user.visit("/new")
    user.choose("Choose files for the model", model)
    user.click("button", RUN)
    expect(user.refusal("model")).to_contain_text("keeps its weights in net.data")
    user.choose("Choose files for the model", "net.data")
    user.choose("Choose files for the data", [pack_noise(Path()), "noise.idx"])
    user.click("button", RUN)
    report = user.report()
    assert (report["verdict"], report["comparison"]["data"]) == ("VERDICT_PASS", "noise.rec")


def test_an_mxnet_symbol_finds_the_parameters_that_were_dropped_with_it(user, public_data):
    user.visit("/new?image-size=32&batch=2")
    user.choose("Choose files for the model", list(public_data.glob("mxnet/cifar_resnet20_v1-*")))
    user.click("button", RUN)
    assert user.report()["comparison"]["weights"] == "cifar_resnet20_v1-0000.params"


def upload(server, name, data):
    return f"{json.loads(fetch(server, '/uploads', data)[1])['upload']} {name}"


@pytest.mark.parametrize(
    ("fields", "refused", "words"),
    [
        ({"model": "resnet19"}, "model", "unknown model"),
        ({"model.file": {"net.onnx": b"no model"}}, "model", "net.onnx"),
        ({"model.file": {"a.onnx": b"a", "b.onnx": b"b"}}, "model", "not clear which"),
        ({"weights.file": {"w.params": b"no tensors"}}, "weights", "w.params"),
        ({"data.file": {"notes.txt": b"no photo"}}, "data", "notes.txt"),
        ({"data.file": {"a.png": png(1), "b.rec": b"b"}}, "data", "either photos or b.rec"),
        ({"data": "/etc/passwd"}, "data", "--data-root"),
        ({"backend": ["onednn", "onednn:threads=0"]}, "backend", "threads cannot be"),
        ({"backend": ["onednn", "tpu"]}, "backend", "unknown backend"),
        ({"backend": "onednn"}, "backend", "2 to 8 sides"),
        ({"model": "alexnet"}, "image-size", "too small"),
        ({"budget": "speed=1"}, "budget", "no budget 'speed'"),
        ({"inject": "gremlin"}, "inject", "gremlin"),
        ({"label": "no value"}, "label", "is not NAME="),
        ({"mode": "sleeping"}, "mode", "training or inference"),
        ({"record": "/tmp/trace"}, "", "has no field"),
    ],
)
def test_the_server_places_what_it_refuses(server, fields, refused, words):
    form = {"model": "mobilenet0.25", "image-size": 32, "backend": CPU_SIDES}
    for name, value in fields.items():
        is_files = name.endswith(".file")
        form[name] = [upload(server, *file) for file in value.items()] if is_files else value
    status, text = fetch(server, "/new", form)
    assert status in (400, 403)
    [(field, message)] = json.loads(text)["refusals"].items()
    assert field == refused, message
    assert words in message


def test_the_form_has_each_flag_that_the_server_takes(server):
    def fields(of):
        return set(re.findall(r'data-field="([\w-]+)"', fetch(of, "/new")[1]))

    flags = set(re.findall(r"^  --([\w-]+)", zooparity("compare", "--help").stdout, re.M))
    assert {"inject", "weight-decay", "until-fail", "budget"} <= fields(server) <= flags
    assert not fields(server) & {"record", "dump", "host"}
    with Server() as strict:
        assert fields(server) - fields(strict) == {"inject"}
        assert fetch(strict, "/new", {"model": "alexnet", "inject": "scaled-output"})[0] == 400


def test_an_upload_past_the_limit_is_refused_before_it_is_sent_or_stored(browser, tmp_path):
    def stored():
        return sum(path.stat().st_size for path in tmp_path.glob("state/uploads*"))

    with Server("--upload-limit", 1, "--state", tmp_path / "state") as server:
        before = stored()
        host, port = server.metrics_address.split(":")
        for header, status in [
            (f"Content-Length: {2**20 + 1}", b" 413 "),
            ("Transfer-Encoding: chunked", b" 400 "),
        ]:
            with socket.create_connection((host, port), 60) as connection:
                start = f"POST /uploads?token={server.token} HTTP/1.1\r\nHost: {host}\r\n"
                connection.sendall(f"{start}{header}\r\n\r\n".encode())
                assert status in connection.recv(4096)

        with logged_in(browser, server) as user:
            user.visit("/new")
            drop(user, "model", {"large.onnx": bytes(2**20 + 1)})
            expect(user.page.locator(".files li")).to_contain_text("--upload-limit of 1 MiB")
            user.click("button", RUN)
            expect(user.refusal("model")).to_contain_text("large.onnx")
        assert stored() == before
        assert server.states() == {}
