"""Image files, written without the libraries that read them."""

import struct
import zlib

import numpy as np

# 2x2 pixels without loss.
WEBP_PIXELS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [9, 99, 199]]], np.uint8)
WEBP = bytes.fromhex(
    "5249464632000000574542505650384c260000002f014000001f20102068f5df6043489090fdff57"
    "8100c17f982cf31ff8e4a8e0060c11fd0f01"
)
GIF = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;"


def png(pixels):
    """Of rows x columns x 3 levels, in 8 or 16 bits."""
    height, width, _ = pixels.shape
    rows = b"".join(b"\0" + row.astype(row.dtype.newbyteorder(">")).tobytes() for row in pixels)
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    )


def bmp(pixels):
    height, width, _ = pixels.shape
    rows = b"".join(row[:, ::-1].tobytes() + bytes(-3 * width % 4) for row in pixels[::-1])
    header = struct.pack("<IiiHH24x", 40, width, height, 1, 24)
    return b"BM" + struct.pack("<I4xI", 54 + len(rows), 54) + header + rows


def tiff(pixels, pages=1):
    height, width, _ = pixels.shape
    samples = pixels.tobytes() + bytes(pixels.nbytes % 2)
    tags = {256: width, 257: height, 258: 8 * pixels.itemsize, 262: 2, 273: 8, 277: 3}
    tags[279] = pixels.nbytes
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    file = b"II*\0" + struct.pack("<I", 8 + len(samples)) + samples
    for page in range(1, pages + 1):
        file += struct.pack("<H", len(tags)) + entries
        file += struct.pack("<I", 0 if page == pages else len(file) + 4)
    return file
