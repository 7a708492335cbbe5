"""CSV files whose text stays text in a spreadsheet, and comes back unchanged."""

import csv
import io

import pandas as pd
import pyarrow.csv
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype

from cohortlens.tables.formulas import RISKY

_MANY_CELLS = 1_000_000
_NUMBER = r"[-+]\d+(?:\.\d+)?"


def _escaped(text: pd.Series) -> pd.Series:
    text = text.astype("str")
    return text.mask(text.str.fullmatch(RISKY) & ~text.str.fullmatch(_NUMBER), "'" + text)


def column_types(table: pd.DataFrame) -> dict[str, str]:
    """Return what `read_csv` needs to know: the type of each column that is not a float."""
    return {
        str(name): "bool" if is_bool_dtype(kind) else "int64" if is_integer_dtype(kind) else "str"
        for name, kind in table.dtypes.items()
        if is_bool_dtype(kind) or is_integer_dtype(kind) or not is_numeric_dtype(kind)
    }


def to_csv(table: pd.DataFrame) -> bytes:
    safe = table.copy(deep=False)
    for place, kind in enumerate(table.dtypes):
        if not is_numeric_dtype(kind):
            safe.isetitem(place, _escaped(table.iloc[:, place]).array)
    header = _escaped(pd.Series(table.columns)).tolist()
    if table.size < _MANY_CELLS:
        return safe.to_csv(index=False, header=header, lineterminator="\n").encode()
    # Arrow is ten times as fast, but quotes all text, which is harder on the eye.
    content = io.BytesIO()
    pyarrow.csv.write_csv(
        pyarrow.table(safe.set_axis(header, axis=1).reset_index(drop=True)), content
    )
    return content.getvalue()


def read_csv(content: bytes, types: dict[str, str]) -> pd.DataFrame:
    """Read what `to_csv` wrote. Arrow, unlike pandas, gives every float back to the bit."""
    header = next(csv.reader(io.StringIO(content.decode(), newline="")))
    names = [name.removeprefix("'") for name in header]
    arrow_types = {name: types.get(name, "float64").replace("str", "string") for name in names}
    table = pyarrow.csv.read_csv(
        io.BytesIO(content),
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows_after_names=1, block_size=len(content) + 1
        ),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=arrow_types, null_values=[""], strings_can_be_null=True
        ),
    ).to_pandas()
    for name, kind in types.items():
        if kind == "str":
            table[name] = table[name].str.removeprefix("'")
    return table
