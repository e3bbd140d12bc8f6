"""The largest input that gridshard takes. Anything past these is refused before it is allocated."""

CONFIG_BYTES = 1_000_000
CONFIG_DEPTH = 20
CONFIG_VALUES = 200_000  # after YAML's aliases are expanded
PERIODS = 2_000  # in all the splits by date
FILES = 500_000  # a source
STEPS = 20_000_000  # a source
MEMBERS = 10_000
CHANNELS = 10_000  # a source
FRAME_CELLS = 2**28  # one channel at one step: 1 GiB
FRAME_BYTES = 2**34  # all channels at one step
SAMPLES = 200_000_000  # a split
DRAWS = 1_000_000  # a step
RECORD_BYTES = 2**31 - 1  # protobuf's own limit
SHARDS = 99_999  # their names have five digits
JOBS = 100_000
