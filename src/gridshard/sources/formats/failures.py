"""Wording an unexpected exception from reading a file, without blaming a sound file for it."""

import errno
import traceback

# An exception from one of these libraries means a damaged file. One from anywhere else is a bug in gridshard.
_DECODERS = ("h5py", "netCDF4", "gribapi", "zarr", "numcodecs", "imagecodecs", "json", "gzip", "zlib")
_MISUSE = (TypeError, AttributeError, NotImplementedError, AssertionError)
_NOT_SUPPORTED = ("KeyValueNotFoundError", "FunctionNotImplementedError", "FunctionalityNotEnabledError")


def failure_text(error: Exception) -> str:
    """Say why a file cannot be read, and what to do. It continues a sentence such as "it cannot be read"."""
    name = type(error).__name__
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        return f" ({errno.errorcode[error.errno]}: {error.strerror}). Check its path, permissions and disk."
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    by_decoder = frame.f_globals.get("__name__", "").partition(".")[0] in _DECODERS
    if by_decoder and not isinstance(error, _MISUSE) and name not in _NOT_SUPPORTED:
        return f", and may be damaged or truncated ({name}: {error}). Fetch it again."
    return (
        f" by this version of gridshard ({name}: {error}). The file may well be sound: "
        "please report this, and until then convert it to NetCDF."
    )
