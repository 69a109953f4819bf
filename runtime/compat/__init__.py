"""Readers of the stores that other programs wrote."""
