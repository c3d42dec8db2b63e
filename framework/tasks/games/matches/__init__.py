"""Matches among several players of any game."""
