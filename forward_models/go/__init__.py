"""Go, from records and as a simulator."""

from forward_models.go.features import Position
from forward_models.go.model import FMGo
from forward_models.go.simulator import GoSimulator

__all__ = ["FMGo", "GoSimulator", "Position"]
