"""The handles that users hold. Each method makes an operation and gives it to a link.

May import `links` and the layers below it.
"""
