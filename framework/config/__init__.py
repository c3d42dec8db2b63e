"""Options and flags. This package stays free of torch, so that `--help` is quick."""
