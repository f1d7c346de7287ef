"""The format of states and seeds, and reading their records."""

from pathlib import Path
from typing import TypeVar

import msgspec

from uiqa._errors import UiqaError
from uiqa._files import read_record

FORMAT = 2

_T = TypeVar("_T")


def read_struct(file: Path, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(read_record(file, FORMAT), kind)
    except msgspec.ValidationError as error:
        raise UiqaError(f"{file} is damaged ({error}); make it again") from None
