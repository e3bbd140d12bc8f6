"""The largest input that gridshard takes. Anything past these is refused before it is allocated."""

from gridshard.errors import GridshardError

CONFIG_BYTES = 1_000_000
CONFIG_DEPTH = 20
CONFIG_VALUES = 200_000  # after YAML's aliases are expanded
PERIODS = 2_000  # date ranges, summed over all splits
FILES = 2_000_000  # per source
STEPS = 20_000_000  # per source
MEMBERS = 10_000
FRAMES = 200_000_000  # steps times members, per source
CHANNELS = 10_000  # per source
FRAME_CELLS = 2**28  # one channel at one step: 1 GiB
FRAME_BYTES = 2**34  # all channels at one step
CHAIN_LENGTH = 32  # transforms in a row, through all the sources that one is made from
CHAIN_LINKS = 1_000  # transforms behind one source, counted once for each way to them
EXPRESSION_LENGTH = 4_000  # characters
EXPRESSION_DEPTH = 200  # operators and functions within each other
OFFSETS = 10_000  # in a range
SAMPLES = 200_000_000  # per split
DRAWS = 1_000_000  # per step
RECORD_BYTES = 2**31 - 1  # protobuf's own limit
SHARDS = 99_999  # their names have five digits
JOBS = 100_000


def check_size(size: int, limit: int, what: str, fix: str = "Split it into smaller files") -> None:
    if size > limit:
        raise GridshardError(f"it has {size:,} {what}, and the limit is {limit:,}. {fix}.")
