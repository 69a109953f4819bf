"""What the server and its clients agree on: paths, and errors as JSON."""

from perdure.persist import errors

API = "/api/v1"
# For perdure's own clients. What is served here may change with any release.
INTERNAL_API = "/api/internal"

# Room for a value of 4 MiB whose every character is escaped.
BODY_BYTES_MAX = 32 * 1024 * 1024
# The elements of all its lists and the members of all its objects, at any depth.
BODY_ITEMS_MAX = 500_000

# With this header a client gets values with the marks of their classes. Others could not read them.
MARKS_HEADER = "Perdure-Marks"

STOPPING = "the server is stopping; ask again once it is back"

STATUS_OF: dict[type[errors.Error], int] = {
    errors.Invalid: 422,
    errors.UnsupportedValue: 422,
    errors.PrologError: 422,
    errors.NotAllowed: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.LeaseLost: 409,
    errors.StoreLocked: 409,
    errors.TooLarge: 413,
    errors.ProjectFull: 413,
    errors.QueueFull: 429,
    errors.StoreUnavailable: 503,
}


def error_body(error: Exception) -> dict[str, str]:
    return {"error": str(error), "type": type(error).__name__}


def error_from(body: dict[str, str]) -> errors.Error:
    return errors.error_named(body["type"])(body["error"])
