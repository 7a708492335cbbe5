"""How one column is read, and what that changed."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Type = Literal["number", "category", "date", "text"]
Role = Literal[
    "feature", "ignore", "id", "label", "time", "site", "family", "covariate", "follow_up"
]
Unit = Literal["days", "weeks", "months", "years"]
# Who says so, where it is neither the file nor a cohort.
GUESS, CODEBOOK, OPTION = "guess", "codebook", "option"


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
            Among numbers, each word with its number.
        ordered: Whether that order was declared to be a ranking.
        unit: The unit of a length of time.
        title: The readable name.
        role: What the column is for.
        guessed: The fields that no source gave, where the source gave others.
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
    role: Role | None = None
    guessed: tuple[str, ...] = ()

    @property
    def levels(self) -> list[str]:
        """The categories, each once."""
        return list(dict.fromkeys(level for _, level in self.categories))

    def source_of(self, field: str) -> str:
        return GUESS if field in self.guessed else self.source


class Change(NamedTuple):
    """A row of `changes.csv`. `change` is a kind, such as "made missing", a colon and a detail."""

    column: str
    change: str
    cells: int
    source: str
