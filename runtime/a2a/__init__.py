"""The A2A protocol: a context is an agent, a task is a task, and an approval asks for input.

The official SDK speaks the protocol. Nothing is kept here, so any node answers for any task. May
import `http` and the layers below it.
"""
