"""A CSV file that a spreadsheet opens as it was meant."""

import codecs
import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


class CsvTable:
    """UTF-8, with the mark by which Excel knows that. Cells that a row lacks stay empty."""

    def __init__(self, file: BinaryIO, columns: Sequence[str]) -> None:
        self._writer = csv.DictWriter(codecs.getwriter("utf-8-sig")(file, "replace"), columns)
        self._writer.writeheader()

    def extend(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self._writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 4)
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
