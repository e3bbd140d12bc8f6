"""TFRecord bytes, spools, shards and manifests. Nothing here knows about weather."""
