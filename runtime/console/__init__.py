"""The web console: screens rendered on the server, and plain forms that post back to it.

`app` routes a request, `sessions` says whose it is, and a `ConsoleRequest` carries it to a screen.
May import `http` and the layers below it.
"""
