import pytest
from driver import compare, pack_noise, zooparity


def assert_refused(result, cause):
    assert (result.code, result.output, result.report) == (2, "", None)
    [line] = result.errors.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"model": "resnet19"}, "unknown model 'resnet19'; the models are resnet18_v1,"),
        ({"model": None}, "--model is required"),
        ({"model": "\udcff"}, r"'\xff' is not valid UTF-8"),
        ({"colour": "red"}, "--colour"),
        ({"sides": ["onednn", "tpu"]}, "unknown backend 'tpu'"),
        ({"sides": ["onednn"]}, "give --backend once for each"),
        ({"sides": ["onednn:colour=red", "cudnn"]}, "onednn has no key 'colour'"),
        ({"sides": ["onednn:isa=avx3", "cudnn"]}, "isa cannot be 'avx3'"),
        ({"sides": ["onednn:threads=0", "cudnn"]}, "it takes all, 1 to 1024"),
        ({"sides": ["onednn:isa", "cudnn"]}, "not of the form key=value"),
        ({"sides": ["onednn:threads=1,threads=2", "cudnn"]}, "sets 'threads' twice"),
        ({"sides": ["onednn", "cudnn:math=fp8"]}, "math cannot be 'fp8'"),
        ({"batch": 0}, "--batch must be from 1"),
        ({"batch": 2**40}, "out of range"),
        ({"steps": "1.5"}, "--steps"),
        ({"seed": -1}, "--seed"),
        ({"lr": "nan"}, "--lr must be from 0"),
        ({"mode": "test"}, "--mode"),
        ({"judge": "tpu"}, "--judge"),
        ({"preset": "other"}, "unknown preset 'other'"),
        ({"data": ""}, "--data: it is empty"),
        ({"data": "absent.rec"}, "absent.rec"),
        (
            {"model": "densenet121", "image_size": 64},
            "too small for densenet121, which needs at least 221",
        ),
        ({"batch": 1, "image_size": 32}, "the variance of a single value"),
        ({"batch": 60000, "image_size": 8000}, "GiB of memory"),
        ({"steps": 9999}, "--steps can be at most"),
        ({"inject": "melt"}, "unknown kind of fault 'melt'"),
        ({"inject": "scaled-output:layer=none"}, "no layer 'none'"),
        ({"inject": "scaled-output:side=2"}, "side must be from 0 to 1"),
        (
            {"inject": "scaled-output:layer=stem.conv,phase=backward_data"},
            "stem.conv computes no tensor",
        ),
        ({"inject": "wrong-mode"}, "no place in this model and mode"),
        ({"inject": "concat-offset:layer=stem.conv", "model": "every_layer"}, "in block.concat"),
        ({"inject": "other-random-stream:phase=update", "optimizer": "adam"}, "no tensor in"),
        ({"inject": "hang:factor=2"}, "hang takes no factor"),
        ({"inject": "hang:rate=0"}, "rate must be above 0"),
        ({"repeat": 0}, "--repeat must be from 1 to 1000000"),
        ({"repeat": 2000, "seeds": 1000}, "--repeat must be from 1 to 1000,"),
        ({"seeds": 0}, "--seeds must be from 1"),
        ({"dropout": 1}, "--dropout must be from 0 to 0.99"),
        ({"inject": "scaled-output:colour=red"}, "no key 'colour'"),
        ({"json": "/absent/report.json"}, "cannot write /absent/report.json"),
        ({"server": "nowhere"}, "--server must be HOST:PORT"),
    ],
)
def test_a_bad_request_is_refused(flags, cause):
    assert_refused(compare(**flags), cause)


def flip_middle_byte(data):
    middle = len(data) // 8
    return data[:middle] + bytes([data[middle] ^ 0xFF]) + data[middle + 1 :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: b"name,label\n" * 20, "RecordIO"),
        (lambda data: data[:-100], "record at byte"),
        (flip_middle_byte, "record at byte 0"),
    ],
)
def test_damaged_data_are_refused_even_without_the_gpu(tmp_path, damage, cause):
    data = pack_noise(tmp_path)
    data.write_bytes(damage(data.read_bytes()))
    result = compare((), data=data, batch=4)
    assert_refused(result, cause)
    assert str(data) in result.errors


def test_a_label_beyond_the_classes_is_refused(tmp_path):
    assert_refused(compare(data=pack_noise(tmp_path), batch=4, classes=3), "label 3")


@pytest.mark.parametrize(
    "arguments", [[], ["compile"], ["runs"], ["pack", "absent", "out.rec"], ["models", "vgg"]]
)
def test_other_commands_refuse_too(tmp_path, arguments):
    done = zooparity(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["compare", "serve", "backends", "models", "pack", "runs"])
def test_each_command_has_help(command):
    done = zooparity(command, "--help")
    assert done.returncode == 0
    assert f"Usage: zooparity {command}" in done.stdout
