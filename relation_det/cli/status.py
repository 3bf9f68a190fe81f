"""A user's mistake ends in a short message and status 2, with no traceback."""

import sys
from collections.abc import Callable

from relation_det.utils.errors import InputError
from relation_det.utils.torch_version import TorchTooNewError

USER_MISTAKE = 2
INTERRUPTED = 130


def exit_status(command: str, work: Callable[[], object]) -> int:
    try:
        result = work()
        return result if isinstance(result, int) else 0
    except (InputError, OSError, TorchTooNewError) as error:
        message = str(error)
    except MemoryError:
        message = "the memory ran out. Give it less at a time, or use a larger machine."
    except ModuleNotFoundError as error:
        message = (
            f"this command needs {error.name}, which is not installed.\nIn a clone of "
            'relation_det, `make env` installs everything. `pip install ".[runtime]"` is enough to '
            "predict with --weights model.onnx."
        )
    except KeyboardInterrupt:
        return INTERRUPTED
    print(f"relation-det {command}: {message}", file=sys.stderr)
    return USER_MISTAKE
