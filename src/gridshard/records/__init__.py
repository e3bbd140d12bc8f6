"""The file formats of TFRecords, spools, shards and store blocks. Nothing here knows about weather."""
