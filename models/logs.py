"""Structured logs that are silent until an application configures `logging`."""

import logging
from typing import cast

import structlog

logging.getLogger("overmind").addHandler(logging.NullHandler())


def get_logger(name: str) -> structlog.stdlib.BoundLogger:
    """A logger that neither reads nor changes structlog's global settings. Its fields become the record's extras."""
    logger = structlog.wrap_logger(
        logging.getLogger(name),
        processors=[structlog.stdlib.filter_by_level, structlog.stdlib.render_to_log_kwargs],
        wrapper_class=structlog.stdlib.BoundLogger,
        context_class=dict,
    )
    return cast(structlog.stdlib.BoundLogger, logger.bind())
