"""Go, from records and as a simulator."""

from forward_models.go.features import Position
from forward_models.go.model import FMGo

__all__ = ["FMGo", "Position"]
