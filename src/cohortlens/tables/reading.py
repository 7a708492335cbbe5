"""How one column is read."""

from dataclasses import dataclass
from typing import Literal

Type = Literal["number", "category", "date", "text"]
Unit = Literal["days", "weeks", "months", "years"]


@dataclass(frozen=True)
class Reading:
    """What is known of a column. A codebook or a file may leave any field open.

    Attributes:
        source: Who says so, such as "codebook", "file" or "NACC dictionary".
        type: What the cells hold. Text is free text or a name, and no feature.
        missing: Codes and words that stand for a missing value, as the cells spell them.
        low: The least valid number.
        high: The greatest valid number.
        categories: Each code or spelling with the category that it stands for, in their order.
        ordered: Whether that order was declared to be a ranking.
        unit: The unit of a length of time.
        title: The readable name.
    """

    source: str
    type: Type | None = None
    missing: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    categories: tuple[tuple[str, str], ...] = ()
    ordered: bool = False
    unit: Unit | None = None
    title: str | None = None
