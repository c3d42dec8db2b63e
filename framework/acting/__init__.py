"""Policies, and the collector that steps environments with one."""
