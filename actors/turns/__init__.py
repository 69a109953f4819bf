"""Turns: who works on what, under which lease, and how the work is handed in."""
