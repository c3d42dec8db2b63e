"""The games that come with Moyo, and what makes each. It imports nothing, for `--help`."""

BUILT_IN = {
    "chess": "forward_models.chess.game:Chess",
    "connect_four": "forward_models.games.connect_four:ConnectFour",
    "go": "forward_models.go.game:without_options",
}
KNOWN = f"{', '.join(BUILT_IN)}, openspiel:NAME or module:Class"
