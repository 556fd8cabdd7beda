"""What goes wrong on the cluster's side."""


class KubeError(Exception):
    def __init__(
        self,
        message: str,
        hint: str = "",
        *,
        status: int = 0,
        retryable: bool = False,
        retry_after: float = 0,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.status = status
        self.throttled = status == 429
        self.retryable = retryable or self.throttled
        self.retry_after = retry_after
        self.request_id = ""
