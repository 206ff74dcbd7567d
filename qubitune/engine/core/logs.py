"""Logs that stay readable whatever a driver or an agent has put in a message."""

import logging
import traceback

from qubitune.model.text.printable import printable


class PrintableRecord(logging.LogRecord):
    """Its message is one line. Its traceback is indented, so that none of it passes for another."""

    def getMessage(self) -> str:
        if self.exc_info:  # A formatter asks for the message first.
            lines = "".join(traceback.format_exception(*self.exc_info)).rstrip().split("\n")
            self.exc_text = "\n".join(f"  {printable(line)}" for line in lines)
        return printable(super().getMessage())


def logger_of(module: str) -> logging.Logger:
    """Also in a program that has its own handlers."""
    logger = logging.getLogger(module)
    logger.addFilter(_make_printable)
    return logger


def _make_printable(record: logging.LogRecord) -> bool:
    record.__class__ = PrintableRecord
    return True
