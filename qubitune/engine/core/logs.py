"""Logs that stay readable whatever a driver or an agent has put in a message."""

import logging
import traceback

from qubitune.model.printable import printable


def logger_of(module: str) -> logging.Logger:
    logger = logging.getLogger(module)
    logger.addFilter(make_printable)
    return logger


def make_printable(record: logging.LogRecord) -> bool:
    """A traceback is indented, so that no line of it can pass for another entry."""
    record.msg, record.args = printable(record.getMessage()), None
    if record.exc_info:
        lines = "".join(traceback.format_exception(*record.exc_info)).rstrip().split("\n")
        record.exc_text = "\n".join(f"  {printable(line)}" for line in lines)
    return True
