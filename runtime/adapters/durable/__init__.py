"""Runs another framework's agent as a behavior. Each `durable` is exported by its adapter.

`run`, `conversation`, `searching` and `loops` are common to all. Each other module loads one
framework. May import what `adapters` may.
"""
