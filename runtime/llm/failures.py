"""How a request to the provider can fail, and what each way means for the turn."""

from perdure.persist.errors import Error, GiveUp


class ModelFailed(Error):
    """The provider gave no usable answer. The turn fails, and is tried again."""


class ModelRefused(ModelFailed, GiveUp):
    """The same request would fail the same way, so the input becomes a dead letter at once."""


class ModelBusy(ModelFailed):
    """The provider is overloaded, or limits our rate. That is no fault of the input."""

    # How many rounds of tool calls the turn had behind it.
    step = 0

    def __init__(self, reason: str, retry_after_s: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s
