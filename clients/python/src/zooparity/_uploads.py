"""Sends a file in chunks that are named by their SHA-256, and only those that the server lacks."""

import os
from hashlib import sha256
from typing import BinaryIO

from zooparity._connection import Connection
from zooparity._errors import BadRequestError
from zooparity._files import external_files, local_files, open_file
from zooparity._progress import OnProgress
from zooparity.v1.report_pb2 import Comparison
from zooparity.v1.service_pb2 import (
    Digests,
    FindMissingFilesRequest,
    Progress,
    PutChunkRequest,
    Upload,
)

# As the command line cuts them, so that either client finds the other's chunks.
_CHUNK_BYTES = 1 << 20
# The list of a file's pieces must fit in one chunk.
_MOST_PIECES = 50_000


def upload_files(connection: Connection, comparison: Comparison, on_progress: OnProgress) -> None:
    """Sends the files of this machine that a comparison reads, and enters them in its `uploads`."""
    model, uploads = comparison.model, comparison.uploads
    for path in local_files(comparison):
        uploads[path] = _upload(connection, path, on_progress)
    if model not in uploads:
        return
    question = FindMissingFilesRequest(model=model, uploads=uploads)
    missing = connection.call(connection.stub.FindMissingFiles, question)
    for path in external_files(model, missing.locations):
        uploads[path] = _upload(connection, path, on_progress)


def _upload(connection: Connection, path: str, on_progress: OnProgress) -> str:
    """Returns the file's entry in Comparison.uploads."""
    with open_file(path) as file:
        listing = _list_pieces(path, file, on_progress)
        listing_chunk = listing.SerializeToString()
        listing_digest = sha256(listing_chunk).digest()
        offsets = {piece.digest: piece.offset for piece in listing.pieces}
        needed = Digests(digests=[*offsets, listing_digest])
        missing = set(connection.call(connection.stub.FindMissingChunks, needed).digests)

        unsent = {digest: offset for digest, offset in offsets.items() if digest in missing}
        total = sum(min(_CHUNK_BYTES, listing.size - offset) for offset in unsent.values())
        done = 0
        for digest, offset in unsent.items():
            file.seek(offset)
            chunk = file.read(min(_CHUNK_BYTES, listing.size - offset))
            if sha256(chunk).digest() != digest:
                raise BadRequestError(f"{path}: changed while it was being uploaded")
            connection.call(connection.stub.PutChunk, PutChunkRequest(data=chunk))
            done += len(chunk)
            on_progress(Progress(activity=f"uploading {path}", done=done, total=total))
    if listing_digest in missing:
        connection.call(connection.stub.PutChunk, PutChunkRequest(data=listing_chunk))
    return listing_digest.hex()


def _list_pieces(path: str, file: BinaryIO, on_progress: OnProgress) -> Upload:
    size = os.fstat(file.fileno()).st_size
    if size > _MOST_PIECES * _CHUNK_BYTES:
        raise BadRequestError(
            f"{path}: is too large to upload; put it on the server, and give no_upload=True"
        )
    listing = Upload()
    while chunk := file.read(_CHUNK_BYTES):
        listing.pieces.add(offset=listing.size, digest=sha256(chunk).digest())
        listing.size += len(chunk)
        on_progress(Progress(activity=f"reading {path}", done=listing.size, total=size))
    return listing
