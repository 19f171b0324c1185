"""Folders of images as people have them, and what a model gets of each."""

import numpy as np
import pytest
from driver import CPU_SIDES, compare_file, logits_of, pack_noise, zooparity
from image_files import GIF, WEBP, WEBP_PIXELS, bmp, png, tiff
from onnx_models import Model, small_classifier
from zooparity import Client


def pack(folder, files, *flags):
    for name, contents in files.items():
        (folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "photos" / name).write_bytes(contents)
    return zooparity("pack", folder / "photos", folder / "photos.rec", *flags)


def model_input(folder, size, batch=1, **flags):
    """What a model gets of photos.rec, as images x rows x columns x 3."""
    model = Model(x=["n", 3, size, size])
    model.Mul("x", 2.0)
    path, data = model.save(folder / "net.onnx"), folder / "photos.rec"
    flags |= {"mode": "inference", "keep_outputs": True}
    run = compare_file(model=path, data=data, batch=batch, **flags)
    assert run.code == 0, run.output + run.errors
    return logits_of(run).transpose(0, 2, 3, 1) / 2


def test_a_plain_folder_of_each_format_gives_the_same_pixels(tmp_path):
    files = {"a.png": png(WEBP_PIXELS), "b.BMP": bmp(WEBP_PIXELS), "c.tif": tiff(WEBP_PIXELS)}
    done = pack(tmp_path, {**files, "d.webp": WEBP, "no extension": WEBP})
    assert (done.returncode, done.stderr) == (0, "")
    assert "packed 5 images" in done.stdout
    images = model_input(tmp_path, 2, batch=5, resize="none", mean=0, std=1)
    assert np.allclose(images * 255, WEBP_PIXELS, atol=1e-3)


def test_loose_images_beside_class_folders_get_a_class_of_their_own(tmp_path):
    files = dict.fromkeys(["0/a.webp", "1/b.webp", "c.webp", "d.webp"], WEBP)
    done = pack(tmp_path, {**files, "notes.txt": b"BM is no bitmap here, but text."})
    assert done.returncode == 0
    assert "packed 4 images of 3 classes" in done.stdout
    assert "in no class folder (2) have the label 2" in done.stdout
    assert "notes.txt: is not an image" in done.stderr
    refused = pack(tmp_path, {}, "--labels-from-names")
    assert (refused.returncode, "c.webp: is in no class folder" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("b.gif", GIF, "is not a JPEG, PNG, WebP, BMP or TIFF image"),
        ("b.ppm", b"P6 1 1 255 abc", "is not a JPEG"),
        ("b", b"\0\0\0\x18ftypheic", "is not a JPEG"),
        ("b.webp", WEBP[:-2], "the WebP image is truncated"),
        ("b.bmp", bmp(WEBP_PIXELS)[:-1], "the BMP image is truncated"),
        ("b.tiff", tiff(WEBP_PIXELS)[:30], "the TIFF image is truncated"),
    ],
    ids=["gif", "ppm", "heic", "webp", "bmp", "tiff"],
)
def test_an_image_is_left_out_only_when_the_user_says_so(name, contents, words, tmp_path):
    done = pack(tmp_path, {"cat/a.png": png(WEBP_PIXELS), f"cat/{name}": contents})
    assert (done.returncode, f"{name}: {words}" in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "photos.rec").exists()
    done = pack(tmp_path, {}, "--skip-unreadable")
    assert (done.returncode, words in done.stderr, "left out: 1" in done.stdout) == (0, True, True)


def test_the_further_pages_of_a_tiff_are_named(tmp_path):
    done = pack(tmp_path, {"scan.tif": tiff(WEBP_PIXELS, pages=3)})
    assert (done.returncode, "all but the first of its 3 pages" in done.stderr) == (0, True)


@pytest.mark.parametrize(("write", "brightest"), [(png, 255), (png, 65535), (tiff, 4095)])
def test_all_16_bits_reach_the_model(write, brightest, tmp_path):
    levels = np.random.default_rng(1).integers(brightest + 1, size=(6, 6, 3), dtype=np.uint16)
    assert pack(tmp_path, {"class/image": write(levels)}).returncode == 0

    def fractions(size, resize):
        return model_input(tmp_path, size, resize=resize, mean=0, std=1)[0] * 65535

    assert np.abs(fractions(6, "none") - levels).max() < 0.01
    assert np.abs(fractions(3, "box") - levels.reshape(3, 2, 3, 2, 3).mean((1, 3))).max() < 0.51
    # From 6 pixels to 4, each new one lies a quarter of the way between two old ones.
    weights = np.kron(np.eye(2), [[0.75, 0.25, 0], [0, 0.25, 0.75]])
    bilinear = np.einsum("yi,xj,ijc->yxc", weights, weights, levels)
    assert np.abs(fractions(4, 4) - bilinear).max() < 0.51
    by_levels = model_input(tmp_path, 6, resize="none", mean=2048, std=600)[0]
    assert np.allclose(by_levels, (levels - 2048.0) / 600, rtol=1e-5, atol=1e-5)
    usual = (levels / 65535 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert np.abs(model_input(tmp_path, 6, resize="none")[0] - usual).max() < 1e-6


@pytest.mark.parametrize("client", ["local", "command line", "python"])
def test_an_index_that_leaves_records_out_says_how_many(client, server, tmp_path):
    flags = {"data": pack_noise(tmp_path), "batch": 2}
    model = small_classifier().save(tmp_path / "net.onnx")

    def notes():
        if client == "python":
            with Client(server.address) as connected:
                return " ".join(connected.compare(model, backend=CPU_SIDES, **flags).notes)
        address = None if client == "local" else server.address
        run = compare_file(model=model, server=address, **flags)
        assert run.code == 0, run.output + run.errors
        assert ("leaves out" in run.output) == ("leaves out" in str(run.report["notes"]))
        return " ".join(run.report["notes"])

    assert "leaves out" not in notes()
    index = tmp_path / "noise.idx"
    lines = index.read_text().splitlines(keepends=True)
    index.write_text("".join(lines[:3]))
    size = flags["data"].stat().st_size
    omitted = size - int(lines[3].split()[1])
    assert f"lists 3 records, and leaves out 1 more: {omitted} of the {size} bytes" in notes()


def test_the_index_travels_with_a_file_that_goes_whole(server, tmp_path):
    flags = {"model": small_classifier().save(tmp_path / "net.onnx"), "data": pack_noise(tmp_path)}
    (tmp_path / "noise.idx").write_text("0\t0\n")
    assert compare_file(["onednn"], record=tmp_path, **flags).code == 0
    sides = (f"trace:{tmp_path}/side-0.trace", "onednn")
    run = compare_file(sides, server=server.address, **flags)
    assert run.code == 0, run.output + run.errors
    assert "leaves out 3 more" in " ".join(run.report["notes"])
