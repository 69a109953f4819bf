"""The web console: screens rendered on the server, and plain forms that post back to it.

`app` routes a request, `sessions` says whose it is, and a `Visit` carries it to a screen.
"""
