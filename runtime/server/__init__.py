"""Puts a server together around an engine that it is given. Only this knows every face.

May import `compat`, the faces and the layers below them.
"""
