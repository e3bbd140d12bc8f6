"""Arrays as PNG images. Matplotlib alone would take longer to import than the whole page takes to make."""

import base64
import struct
import zlib

import numpy as np

# From dark to light, so that it reads in grey and with any colour vision.
_STOPS = np.array([[24, 28, 72], [38, 92, 142], [42, 156, 150], [150, 206, 110], [252, 240, 170]])
_MISSING = [190, 190, 190]
_PALETTE = np.array(
    [*np.array([np.interp(np.linspace(0, 4, 255), range(5), each) for each in _STOPS.T]).T, _MISSING],
    np.uint8,
)


def image_uri(values: np.ndarray, low: float, high: float) -> str:
    """(y, x), from the top. NaN is grey."""
    shades = (values.astype(np.float64) - low) / ((high - low) or 1) * 254
    rows = np.pad(np.nan_to_num(shades.clip(0, 254), nan=255).astype(np.uint8), ((0, 0), (1, 0)))  # no filter
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 8, 3, 0, 0, 0),
        b"PLTE": _PALETTE.tobytes(),
        b"IDAT": zlib.compress(rows.tobytes(), 1),
        b"IEND": b"",
    }
    content = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"
