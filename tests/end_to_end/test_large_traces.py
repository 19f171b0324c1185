"""Buffers of many megabytes, which are written through a mapping and read in parts."""

import errno
import mmap
import resource
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from driver import entries
from test_traces import flipped, judge
from zooparity import trace

# No multiple of a page, or of a record's head.
ELEMENTS = 3_000_001


def drawn(seed=1):
    return np.random.default_rng(seed).standard_normal(ELEMENTS, np.float32)


def add_relu(writer, x, in_place=False, seen=Ellipsis):
    y = np.maximum(x, 0)
    if in_place:
        rooms = [room.view(np.float32) for room in writer.allot([x.nbytes, y.nbytes])]
        rooms[0][:], rooms[1][:] = x, y
        x, y = rooms
    step = writer.step()
    given = step.given("data", "x", x[seen], within=x)
    step.operation("relu", [given], [step.result("relu", "forward", "y", y[seen], within=y)])
    step.finish()


def write_relu(path, *inputs, **options):
    # Repeats may have other inputs, as they would with random draws.
    summary = {"inputs_digest": "drawn"} if len(inputs) > 1 else {}
    with trace.Writer(path, **summary) as writer:
        for x in inputs or [drawn()]:
            add_relu(writer, x, **options)
    return Path(path)


def records_of(path):
    data, start = Path(path).read_bytes(), 16
    while start < len(data):
        kind, checksum, length = struct.unpack_from("<4sIQ", data, start)
        assert zlib.crc32(data[start + 16 : start + 16 + length]) == checksum
        yield kind
        start += 16 + length + -length % 16


def test_a_file_that_cannot_be_mapped_gets_the_same_bytes(monkeypatch):
    mapped, refusals = write_relu("mapped.trace"), []

    def refuse(*arguments):
        refusals.append(arguments)
        raise OSError(errno.ENODEV, "No such device")

    monkeypatch.setattr(mmap, "mmap", refuse)
    assert write_relu("plain.trace", in_place=True).read_bytes() == mapped.read_bytes()
    assert refusals
    assert judge(mapped).code == 0


@pytest.mark.parametrize("in_place", [False, True])
def test_a_repeat_adds_only_the_buffers_that_differ(in_place):
    other = drawn()
    other[other.argmin()] -= 1
    path = write_relu("a.trace", drawn(), drawn(), other, in_place=in_place)
    assert list(records_of(path)).count(b"DATA") == 3
    assert judge(path).code == 0


def test_room_that_a_writer_did_not_live_to_fill_is_taken_back():
    dying = trace.Writer("a.trace")
    dying.allot([4 * ELEMENTS] * 2)[0][:] = 7
    dying.leave_open()
    assert Path("a.trace").stat().st_size > 8 * ELEMENTS
    with trace.Writer("a.trace", append=True) as writer:
        add_relu(writer, drawn())
    assert Path("a.trace").read_bytes() == write_relu("b.trace").read_bytes()


def test_lack_of_room_is_an_error_and_no_signal():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (ELEMENTS, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_relu("a.trace")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("seen", [Ellipsis, slice(5, 900)], ids=["whole", "part"])
def test_damage_is_found_at_the_far_end_of_a_later_runs_buffer(seen):
    path = write_relu("a.trace", drawn(), drawn(2), seen=seen)
    assert judge(path).code == 0
    data = path.read_bytes()
    start = data.index(drawn(2)[:8].tobytes())
    path.write_bytes(flipped(data, start + 4 * ELEMENTS - 1))
    run = judge(path)
    assert run.code == 2
    assert f"a.trace: it is damaged, in the record at byte {start - 16}" in run.errors


def test_a_nan_is_seen_in_any_part_of_an_input():
    for index in (0, ELEMENTS // 2, ELEMENTS - 1):
        x = drawn()
        x[index] = np.nan
        [audit] = entries(judge(write_relu("a.trace", x)).report, "audits", layer="relu")
        assert audit["outcome"] == "AUDIT_OUTCOME_UNCHECKED"
