"""Where a run's log goes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from detectron2.utils import comm


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    """Unlike Detectron2's `setup_logger`, this ends, so one program can train several models."""
    handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%m/%d %H:%M:%S"))
    if not comm.is_main_process():
        handler = logging.NullHandler()
    loggers = [logging.getLogger(name) for name in ("detectron2", "relation_det")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.removeHandler(handler)
            logger.setLevel(level)
        handler.close()
