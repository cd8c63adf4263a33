class UserError(Exception):
    """Something the user can put right. The CLI prints it as one message, without a traceback."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause.rstrip('.')}. {cure}")
        self.cause = cause
        self.cure = cure
