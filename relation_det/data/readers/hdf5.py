"""Tables of integers in an HDF5 file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from relation_det.data.readers.common import unpacking_limit
from relation_det.utils.errors import InputError

SIGNATURE = b"\x89HDF\r\n\x1a\n"


def read_tables(path: Path, widths: Mapping[str, Mapping[str, int]]) -> dict[str, np.ndarray]:
    """`widths` is {what the rows stand for: {table: columns}}. One column gives a flat array."""
    import h5py

    tables: dict[str, np.ndarray] = {}
    try:
        with h5py.File(path, "r", locking=False) as file:
            for rows, group in widths.items():
                tables |= {name: _table(path, file, name, width) for name, width in group.items()}
                if len({len(tables[name]) for name in group}) > 1:
                    raise InputError(
                        f"{path}: {', '.join(group)} differ in their number of {rows}."
                    )
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{path} is damaged ({reason}). Download it again.") from None
    return tables


def _table(path: Path, file: Any, name: str, width: int) -> np.ndarray:
    import h5py

    # Links, and tables that are stored elsewhere, would read other files.
    table = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
    if not isinstance(table, h5py.Dataset) or table.external or table.is_virtual:
        raise InputError(f'{path} holds no table "{name}". Give the file of labels, not of images.')
    if table.dtype.kind not in "iuf" or not table.shape or table.size != table.shape[0] * width:
        raise InputError(f'{path}: "{name}" is not numbers, {width} a row. Download it again.')
    if 8 * table.size > (limit := unpacking_limit(path)):
        raise InputError(
            f"{path}: {name} expands to over {limit // 2**20} MiB, far more than annotations need. "
            "Download the file again."
        )
    values = table[()].reshape((-1, width) if width > 1 else -1)
    if not ((np.abs(values.astype(float)) < 2**31) & (values == np.round(values))).all():
        raise InputError(f'{path}: "{name}" holds other than whole numbers. Download it again.')
    return values.astype(np.int64)
