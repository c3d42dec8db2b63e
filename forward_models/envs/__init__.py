"""Simulators, stepped together: Gymnasium environments, vector environments and plain forward models."""
