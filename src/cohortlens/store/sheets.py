"""CSV files whose text stays text in a spreadsheet, and comes back unchanged."""

import io

import pandas as pd
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype

# A spreadsheet would run these as formulas. An apostrophe disarms them, so it is escaped too.
_RISKY = r"(?s)['=@\t\r].*|[-+].+"
_NUMBER = r"[-+]\d+(?:\.\d+)?"


def _escaped(text: pd.Series) -> pd.Series:
    text = text.astype("str")
    return text.mask(text.str.fullmatch(_RISKY) & ~text.str.fullmatch(_NUMBER), "'" + text)


def column_types(table: pd.DataFrame) -> dict[str, str]:
    """Return what `read_csv` needs to know: the type of each column that is not a float."""
    return {
        str(name): "bool" if is_bool_dtype(kind) else "int64" if is_integer_dtype(kind) else "str"
        for name, kind in table.dtypes.items()
        if is_bool_dtype(kind) or is_integer_dtype(kind) or not is_numeric_dtype(kind)
    }


def to_csv(table: pd.DataFrame) -> bytes:
    safe = table.copy()
    for place, kind in enumerate(table.dtypes):
        if not is_numeric_dtype(kind):
            safe.isetitem(place, _escaped(table.iloc[:, place]).array)
    header = _escaped(pd.Series(table.columns)).tolist()
    return safe.to_csv(index=False, header=header, lineterminator="\n").encode()


def read_csv(content: bytes, types: dict[str, str]) -> pd.DataFrame:
    header = pd.read_csv(
        io.BytesIO(content), header=None, nrows=1, dtype="str", keep_default_na=False
    ).iloc[0]
    names = header.str.removeprefix("'").tolist()
    table = pd.read_csv(
        io.BytesIO(content),
        header=0,
        names=names,
        dtype={name: types.get(name, "float64") for name in names},
        keep_default_na=False,
        na_values=[""],
        float_precision="round_trip",
        skip_blank_lines=False,
    )
    for name, kind in types.items():
        if kind == "str":
            table[name] = table[name].str.removeprefix("'")
    return table
