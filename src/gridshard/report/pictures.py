"""Thumbnails of samples. A page has a hundred or more, which Matplotlib would take seconds to draw."""

import base64
import io

import numpy as np
from PIL import Image

# From dark to light, so that it reads in grey and with any colour vision.
_STOPS = np.array([[24, 28, 72], [38, 92, 142], [42, 156, 150], [150, 206, 110], [252, 240, 170]])
_MISSING = [190, 190, 190]
_PALETTE = np.array(
    [*np.array([np.interp(np.linspace(0, 4, 255), range(5), stops) for stops in _STOPS.T]).T, _MISSING],
    np.uint8,
)


def image_uri(values: np.ndarray, low: float, high: float) -> str:
    """A data URI of a (y, x) array, with row 0 at the top. NaN is grey."""
    shades = (values.astype(np.float64) - low) / ((high - low) or 1) * 254
    image = Image.fromarray(np.nan_to_num(shades.clip(0, 254), nan=255).astype(np.uint8))
    image.putpalette(_PALETTE.tobytes())
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
