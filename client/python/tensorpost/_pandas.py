"""pandas' tables and columns as arrays, or as CSV.

pandas is never imported to look at a value: whoever holds a table has imported it.
"""

import numbers
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NUMERIC_KINDS = "biufc"

# What to_csv writes, so that the server need not guess it.
CSV_OPTIONS: dict[str, str | bool] = {
    "header": True,
    "footer": False,
    "delimiter": "comma",
    "decimal": "point",
}


def is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(
        value,
        pandas.DataFrame | pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray,
    )


def _is_text(column: Any) -> bool:
    return len(column) > 0 and all(isinstance(element, str | bytes) for element in column)


def _refusal(column: Any, element: object) -> TypeError:
    subject = "the column" if column.name is None else f"the column {column.name!r}"
    return TypeError(
        f"{subject} ({column.dtype}) holds {element!r:.60}, which is no number; drop it, convert "
        "it with astype() or pandas.get_dummies(), or store the table with tensors.put_csv()"
    )


def _numbers_of(column: Any) -> NDArray[Any]:
    """A missing value is NaN, for which integers and booleans become floats."""
    is_missing = column.isna().to_numpy(bool)
    present = column[~is_missing]
    values: NDArray[Any] = np.asarray(present, getattr(column.dtype, "numpy_dtype", None))
    if values.dtype.kind not in _NUMERIC_KINDS:
        elements = present.tolist()
        for element in elements:
            if not isinstance(element, numbers.Number | np.bool_):
                raise _refusal(column, element)
        values = np.array(elements)
        if values.dtype == object:  # such as decimals, from a database
            values = values.astype(np.float64)
    if not is_missing.any():
        return values
    filled = np.full(len(column), np.nan, np.result_type(values, np.float32))
    filled[~is_missing] = values
    return filled


def pandas_array(value: Any) -> NDArray[Any]:
    """Of the one type that holds every column. pandas itself gives objects for nullable columns,
    and for booleans beside numbers."""
    if value.ndim == 1 or len(set(value.dtypes)) <= 1:
        array = np.asarray(value)
        if array.dtype.kind in _NUMERIC_KINDS:
            return array
    if value.ndim == 1:
        columns = [sys.modules["pandas"].Series(value)]
    else:
        columns = [column for _, column in value.items()]
    if all(map(_is_text, columns)):
        return np.asarray(value)
    return np.column_stack([_numbers_of(column) for column in columns]).reshape(value.shape)


def pandas_csv(value: Any) -> bytes:
    """Without the index. A row of blanks would be left out, so a missing value is spelled."""
    frame = sys.modules["pandas"].DataFrame(value)
    names = [str(name) for name in frame.columns]
    text: str = frame.set_axis(names, axis=1).to_csv(index=False, na_rep="NaN")
    return text.encode()
