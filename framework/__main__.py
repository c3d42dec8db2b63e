"""`python -m framework COMMAND`, the same as `moyo COMMAND`."""

from framework.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
