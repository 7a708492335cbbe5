"""The final model's odds or hazard ratios."""

import numpy as np
import pandas as pd

from cohortlens.report import words
from cohortlens.report.document import Grid, Part, capital, number, sentences
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.titles import titles_of
from cohortlens.results import SelectResults
from cohortlens.vocabulary import value_text

_MOST_ROWS = 30
_KEYS = ["feature", "level", "reference", "step"]


def parts(results: SelectResults) -> list[Part]:
    if (table := results.tables.ratios) is None or table.empty:
        return []
    presenter, title = presenter_of(results.cohort), titles_of(results)
    name, contrasts = presenter.wording.ratio, table.groupby("class", sort=False)
    keys = table[table["class"] == table["class"].iloc[0]][_KEYS].to_numpy()
    cells = {
        "Feature": [title(feature) for feature, *_ in keys],
        "Change": [
            f"{level} against {reference}"
            if isinstance(level, str)
            else f"{value_text(feature, float(step))} higher"
            for feature, level, reference, step in keys
        ],
    }
    for own, rows in contrasts:
        against = rows["against"].fillna("the rest").iloc[0]
        heading = f"{own} against {against}" if len(contrasts) > 1 else capital(name)
        cells[heading] = list(map(number, rows["ratio"]))
    sizes = np.max([np.abs(np.log(rows["ratio"].to_numpy())) for _, rows in contrasts], axis=0)
    model = results.summary.model
    caption = sentences(
        "From the ridge regression within the final blend, which also holds other members."
        if model == "blend"
        else f"From the final {words.model_name(model)}.",
        f"Each is the {name} of {table['class'].iloc[0]}" if len(contrasts) == 1 else "Each is",
        "for one standard deviation more, or between two categories, with the other "
        "features held fixed. A penalty shrinks them toward 1 and shares an effect among features "
        "that are alike, so they have no intervals or p-values and are not causal.",
        f"The {_MOST_ROWS} largest are listed." if len(keys) > _MOST_ROWS else "",
    )
    shown = pd.DataFrame(cells).take(np.argsort(-sizes, kind="stable")[:_MOST_ROWS])
    return [Grid(f"Shrunken {name}s", caption, shown, "ratios", collapsed=True)]
