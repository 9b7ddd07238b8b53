"""The errors that users see. Each message stands alone: it names the line, variable or address."""


class OvermindError(Exception):
    """Base of every error that OVERMIND raises on purpose."""


class InputError(OvermindError, ValueError):
    """A model, evidence or setting that cannot be used."""


class ServiceError(OvermindError):
    """The service could not be reached, or could not finish a job."""
