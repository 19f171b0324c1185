"""Each kind of planted fault is placed, and its finding says what it looks like."""

import pytest
from driver import ENDLESS, compare, eventually, finish, place, start_compare

LAYER = "stage1.block2.conv1"  # Its output is 2x64x10x10.


@pytest.fixture(params=["onednn", "cudnn"])
def sides(request):
    if request.param == "cudnn":
        request.getfixturevalue("gpu")
    return "onednn", request.param


def sole_finding(server, sides, kind, **flags):
    fault = f"{kind}:layer={LAYER},step=1"
    result = compare(sides, server=server.address, steps=2, inject=fault, **flags)
    assert result.code == 1
    [finding] = result.report["findings"]
    assert place(finding) == (1, 1, LAYER, "PHASE_FORWARD")
    return finding


@pytest.mark.parametrize(
    ("fault", "kind", "pattern", "words"),
    [
        ("scaled-output", "WRONG", "CONSTANT_FACTOR", "1.001 times"),
        ("stray-element", "WRONG", "ONE_ELEMENT", "[0,42,6,6]"),
        ("wrong-border", "WRONG", "REGION", "all in [:,:,:,9]"),
        ("unwritten-tail", "NON_FINITE", "REGION", "all in [1,:,:,:]"),
        ("silent-tf32", "REDUCED_PRECISION", "SCATTERED", "TF32"),
    ],
)
def test_a_wrong_result_shows_its_pattern(server, sides, fault, kind, pattern, words):
    finding = sole_finding(server, sides, fault)
    assert finding["kind"] == f"FINDING_KIND_{kind}"
    assert finding["pattern"] == f"ERROR_PATTERN_{pattern}"
    assert words in finding["detail"]
    assert finding["shape"] == ["2", "64", "10", "10"]


def test_a_hang_is_placed(server, sides):
    assert sole_finding(server, sides, "hang", timeout=5)["kind"] == "FINDING_KIND_HUNG"


def test_an_illegal_access_fails_one_run_and_none_of_those_behind_it(server, sides):
    blocker = start_compare(sides, server=server.address, **ENDLESS)
    blocking = server.await_run("running")

    def submit(waiting, **flags):
        client = start_compare(sides, server=server.address, image_size=8, **flags)
        eventually(lambda: list(server.states().values()).count("queued") == waiting)
        return client

    faulty = submit(1, inject=f"sticky-fault:layer={LAYER},phase=backward_data")
    healthy = [submit(2 + i, mode="inference") for i in range(10)]
    server.runs("cancel", blocking)
    blocker.communicate()

    [finding] = finish(faulty)[1]["findings"]
    assert finding["kind"] == "FINDING_KIND_CRASHED"
    assert place(finding) == (1, 0, LAYER, "PHASE_BACKWARD_DATA")
    assert [finish(client)[0] for client in healthy] == [0] * 10
