"""`python -m framework.run`, the same as `moyo train`."""

import sys

from framework.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["train", *sys.argv[1:]]))
