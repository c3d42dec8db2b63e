"""Ranks, their rendezvous, and the messages between them."""
