"""A server names the external data that it lacks, and a client sends only what it safely can."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import onnx
import pytest
import zooparity
from driver import CPU_SIDES, compare_file
from onnx_models import save_with_external_data, small_classifier
from zooparity.v1 import service_pb2 as api
from zooparity.v1 import service_pb2_grpc

SECRET = b"not for the server"


class Asking(service_pb2_grpc.ParityServicer):
    """Stands in for a server, and asks for one file."""

    def __init__(self, location):
        self.location, self.chunks = location, []

    def FindMissingChunks(self, request, context):
        return request

    def PutChunk(self, request, context):
        self.chunks.append(request.data)
        return api.PutChunkResponse(digest=hashlib.sha256(request.data).digest())

    def FindMissingFiles(self, request, context):
        return api.MissingFiles(locations=[self.location])

    def SubmitRun(self, request, context):
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "it was submitted")


@contextmanager
def serving(servicer):
    server = grpc.server(ThreadPoolExecutor(2))
    service_pb2_grpc.add_ParityServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def refusal_by_python(model, address):
    with zooparity.Client(address) as client, pytest.raises(zooparity.BadRequestError) as refusal:
        client.compare(model, backend=CPU_SIDES)
    return str(refusal.value)


def refusal_by_command_line(model, address):
    run = compare_file(model=model, server=address)
    assert run.code == 2, run.errors
    return run.errors


def model_naming(location):
    proto = small_classifier().proto()
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], location)
    Path("nets/net.onnx").write_bytes(proto.SerializeToString())
    return "nets/net.onnx"


@pytest.mark.parametrize("refusal_by", [refusal_by_python, refusal_by_command_line])
@pytest.mark.parametrize(
    ("named", "asked", "words"),
    [
        ("beside", "beside", "it was submitted"),
        ("net.data", "beside", "does not name"),
        *(
            (location, location, "must lie in the model's folder")
            for location in ("../private", "..\\private", "{}/private", "link", "up/private", "")
        ),
    ],
)
def test_a_client_sends_only_a_file_that_the_model_names_in_its_folder(
    refusal_by, named, asked, words, tmp_path
):
    Path("nets").mkdir()
    for name in ("private", "nets/beside"):
        Path(name).write_bytes(SECRET)
    Path("nets/link").symlink_to("../private")
    Path("nets/up").symlink_to("..")
    servicer = Asking(asked.format(tmp_path))
    with serving(servicer) as address:
        assert words in refusal_by(model_naming(named.format(tmp_path)), address)
    assert (SECRET in servicer.chunks) == (words == "it was submitted")


def test_the_command_line_sends_the_files_that_are_read_and_no_other(server):
    model = small_classifier()
    model.store(np.zeros(8, np.float32), "unused")
    Path("nets").mkdir()
    apart = {"all_tensors_to_one_file": False, "size_threshold": 0}
    model.save("nets/net.onnx", save_as_external_data=True, **apart)
    Path("nets/unused").unlink()
    run = compare_file(model="./nets/net.onnx", server=server.address)
    assert run.code == 0, run.errors
    names = {Path(path).name for path in run.report["comparison"]["uploads"]}
    assert names == {"net.onnx", "conv.weight", "fc.weight"}


def test_the_command_line_names_a_file_that_it_lacks_too(server):
    save_with_external_data(small_classifier(), "net.onnx", "lost.data")
    Path("lost.data").unlink()
    assert "net.onnx: its external data: lost.data" in refusal_by_command_line(
        "net.onnx", server.address
    )
