"""The samples of a TFRecord split on a server. Each record is one range of its shard."""

import numpy as np
from isal import isal_zlib

from gridshard.layouts.manifest import Manifest
from gridshard.layouts.tfrecord.samples import TFRecordSamples
from gridshard.records.entries import damaged
from gridshard.remote.file import fetch_spans
from gridshard.remote.path import RemotePath, together


class RemoteTFRecordSamples(TFRecordSamples):
    def __init__(self, folder: RemotePath, manifest: Manifest, split: str) -> None:
        super().__init__(folder, manifest, split)
        self._urls, self.threaded_bytes = [folder / shard.file for shard in self._shards], 0

    def _load_indexes(self, numbers: set[int]) -> None:
        together(self._load_index, numbers)

    def _stored_records(self, numbers: list[int], index: np.ndarray) -> np.ndarray:
        rows = zip(numbers, index["offset"].tolist(), index["size"].tolist(), strict=True)
        wanted = [(self._urls[number], (offset, offset + size)) for number, offset, size in rows]
        fetched = fetch_spans(wanted)
        for record, checksum in zip(wanted, index["crc32"].tolist(), strict=True):
            if isal_zlib.crc32(fetched[record]) != checksum:
                raise damaged(record[0], "a record fails its checksum")
        return np.frombuffer(bytearray().join([*map(fetched.__getitem__, wanted), bytes(2)]), np.uint8)
