"""The program behind `python -m gridshard`."""

import sys

from gridshard.cli import main

if __name__ == "__main__":
    sys.exit(main())
