"""What learns: the Bundle, and the built-in networks and criteria."""

from bundles.bundle import Bundle
from bundles.criteria import GameResult, NextMoves
from bundles.errors import BundleError

__all__ = ["Bundle", "BundleError", "GameResult", "NextMoves"]
