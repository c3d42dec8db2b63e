"""Go policy networks and their criterion."""

from bundles.go.policy import build_policy_model

__all__ = ["build_policy_model"]
