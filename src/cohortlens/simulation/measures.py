"""Scores and brain measures that follow the hidden severity, around published means."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats
from cohortlens.vocabulary.regions import CORTEX, ETIV, SUBCORTEX
from cohortlens.vocabulary.scores import SCORES

_TYPICAL_SEVERITY = (-0.55, 0.5, 1.4)  # of CN, MCI and dementia at baseline
# Means and standard deviations in the three groups, and the domain whose noise a score shares.
_SCORES = {
    "ADAS11": ((6, 10, 19.5), (3, 4.5, 7), 0),
    "ADAS13": ((8.9, 16.4, 29.8), (4.4, 6.7, 8.2), 0),
    "MMSE": ((29.1, 27.5, 23.1), (1.3, 1.8, 2.3), 1),
    "MOCA": ((26, 23, 17), (2.5, 3.2, 4.5), 1),
    "FAQ": ((0, 3, 13), (1, 4.5, 6.9), 2),
    "EcogPtTotal": ((1.4, 1.8, 1.9), (0.3, 0.55, 0.6), 3),
    "EcogSPTotal": ((1.2, 1.7, 2.7), (0.3, 0.6, 0.65), 2),
    "LIMMTOTAL": ((14, 9, 4), (3.2, 3.7, 2.8), 4),
    "LDELTOTAL": ((13, 6, 1.2), (3.3, 3.5, 2.1), 4),
    "CDRSB": ((0, 1.5, 4.4), (0.2, 1, 1.7), 2),
    "RAVLT_immediate": ((45, 34, 23), (10, 10.5, 7.5), 4),
    "RAVLT_learning": ((6, 4.1, 1.8), (2.3, 2.6, 1.8), 4),
    "RAVLT_perc_forgetting": ((35, 60, 92), (28, 33, 24), 4),
}
_STEP = {
    "ADAS11": 1 / 3,
    "ADAS13": 1 / 3,
    "CDRSB": 0.5,
    "EcogPtTotal": 1 / 38,
    "EcogSPTotal": 1 / 38,
}
# Typical mm3 on one side at a head size of 1.5 litres, in the order of the vocabulary.
_CORTEX_SIZES = (
    2150, 1750, 5500, 2900, 1800, 950, 8900, 12200, 10000, 2400, 11000, 7000, 6200, 4900, 10300,
    3400, 1950, 3900, 2300, 3500, 2050, 8900, 2900, 12600, 9000, 2200, 14000, 19500, 12000, 11000,
    9700, 2400, 1000, 6800,
)  # fmt: skip
_CORTEX_THICKNESSES = (
    2.4, 2.6, 2.45, 1.85, 3.3, 2.7, 2.6, 2.35, 2.7, 2.3, 2.15, 2.55, 1.95, 2.35, 2.75, 2.3, 2.65,
    2.45, 2.6, 2.35, 1.6, 2.0, 2.4, 2.45, 2.3, 2.75, 2.3, 2.6, 2.15, 2.65, 2.4, 3.55, 2.3, 2.9,
)  # fmt: skip
_SUBCORTEX_SIZES = (16000, 600, 13500, 50000, 6600, 3400, 4300, 1850, 3700, 1480, 450, 3750, 35)
_MIDLINE = {"3rd-Ventricle": 1600, "4th-Ventricle": 1900, "Brain-Stem": 20500, "CSF": 1300}
# Change in log volume per unit of severity.
_ATROPHY = {
    "Hippocampus": -0.15,
    "Amygdala": -0.17,
    "entorhinal": -0.19,
    "middletemporal": -0.09,
    "fusiform": -0.07,
    "inferiortemporal": -0.08,
    "inferiorparietal": -0.07,
    "bankssts": -0.07,
    "parahippocampal": -0.06,
    "supramarginal": -0.05,
    "precuneus": -0.05,
    "Accumbens-area": -0.07,
    "Inf-Lat-Vent": 0.5,
    "Lateral-Ventricle": 0.22,
    "3rd-Ventricle": 0.1,
    "CSF": 0.06,
}


def _lasting_noise(visits: pd.DataFrame, share: float, generator: np.random.Generator) -> Floats:
    """Return unit noise, of which `share` stays with the subject from visit to visit."""
    own = generator.normal(size=visits["person"].max() + 1)[visits["person"]]
    return np.asarray(
        np.sqrt(share) * own + np.sqrt(1 - share) * generator.normal(size=len(visits))
    )


def draw_scores(visits: pd.DataFrame, generator: np.random.Generator) -> pd.DataFrame:
    """Return the scores, with the RAVLT trials from which three of them follow."""
    # People differ in how much disease they can bear before it shows.
    shown = visits["severity"].to_numpy() + 0.27 * _lasting_noise(visits, 0.8, generator)
    domains = [_lasting_noise(visits, 0.7, generator) for _ in range(5)]
    scores = {}
    for name, (means, spreads, domain) in _SCORES.items():
        mean = np.interp(
            shown,
            (-1.5, *_TYPICAL_SEVERITY, 3),
            (1.3 * means[0] - 0.3 * means[1], *means, 2.4 * means[2] - 1.4 * means[1]),
        )
        noise = 0.6 * SCORES[name].worse * domains[domain] + 0.5 * _lasting_noise(
            visits, 0.3, generator
        )
        step = _STEP.get(name, 1)
        value = (
            np.round((mean + np.interp(shown, _TYPICAL_SEVERITY, spreads) * noise) / step) * step
        )
        scores[name] = value.clip(SCORES[name].low, SCORES[name].high).round(2) + 0.0
    table = pd.DataFrame(scores)
    table["ADAS13"] = table[["ADAS11", "ADAS13"]].max(axis=1)
    for trial, rise in enumerate((-0.6, -0.15, 0.1, 0.25, 0.4), 1):
        table[f"AVTOT{trial}"] = (
            scores["RAVLT_immediate"] / 5 + rise * scores["RAVLT_learning"]
        ).round().clip(0, 15) + 0.0
    table["AVDEL30MIN"] = (
        (table["AVTOT5"] * (1 - scores["RAVLT_perc_forgetting"] / 100)).round().clip(0, 15)
    )
    table["RAVLT_immediate"] = table.filter(like="AVTOT").sum(axis=1)
    table["RAVLT_learning"] = table["AVTOT5"] - table["AVTOT1"]
    table["RAVLT_forgetting"] = table["AVTOT5"] - table["AVDEL30MIN"]
    table["RAVLT_perc_forgetting"] = (
        100 * table["RAVLT_forgetting"] / table["AVTOT5"].replace(0, np.nan)
    ).round(4)
    table["CDGLOBAL"] = np.array([0, 0.5, 1, 2, 3])[
        np.digitize(table["CDRSB"], (0.25, 4.25, 9.25, 15.75))
    ]
    positive = np.tanh(
        2.2 * (shown - 0.25)
        + 0.7 * visits["APOE4"].to_numpy()
        + _lasting_noise(visits, 0.95, generator)
    )
    table["ABETA"] = np.exp(
        6.9 - 0.45 * positive + 0.22 * generator.normal(size=len(visits))
    ).round(1)
    table["TAU"] = np.exp(5.55 + 0.25 * positive + 0.35 * generator.normal(size=len(visits))).round(
        1
    )
    table["AV45"] = (1.2 + 0.2 * positive + 0.08 * generator.normal(size=len(visits))).round(4)
    table["FDG"] = (1.28 - 0.1 * shown + 0.1 * _lasting_noise(visits, 0.8, generator)).round(4)
    return table


def draw_volumes(visits: pd.DataFrame, generator: np.random.Generator) -> pd.DataFrame:
    """Return the 103 volumes in mm3, with site effects and the failures that no check noticed."""
    head = np.exp(0.08 * _lasting_noise(visits, 0.995, generator)) * np.where(
        visits["female"], 1.42e6, 1.61e6
    )
    years = visits["age"].to_numpy() - 73 + visits["month"].to_numpy() / 12
    damage = (
        visits["severity"].to_numpy()
        + 0.28 * _lasting_noise(visits, 0.97, generator)
        + 0.025 * years
    )
    shared = (
        np.log(head / 1.5e6)
        + visits["site_effect"].to_numpy()
        + 0.035 * _lasting_noise(visits, 0.9, generator)
    )
    garbled = (visits["unnoticed_failure"] & (visits["month"] == 0)).to_numpy()

    def volumes(region: str, size: float, sides: int) -> list[Floats]:
        rate = _ATROPHY.get(region, -0.02 if region in CORTEX else 0.0)
        spread = 0.3 if rate > 0.2 or region == "vessel" else 0.14 if rate > 0 else 0.07
        both = shared + rate * damage + spread * _lasting_noise(visits, 0.95, generator)
        errors = (
            0.6 * spread * _lasting_noise(visits, 0.8, generator)
            + garbled * generator.uniform(-0.45, 0.2, len(visits))
            for _ in range(sides)
        )
        return [np.round(size * np.exp(both + error)) for error in errors]

    table = {}
    for region, size in zip(CORTEX, _CORTEX_SIZES, strict=True):
        table[f"lh_{region}_volume"], table[f"rh_{region}_volume"] = volumes(region, size, 2)
    for region, size in zip(SUBCORTEX, _SUBCORTEX_SIZES, strict=True):
        table[f"Left-{region}"], table[f"Right-{region}"] = volumes(region, size, 2)
    for side in ("lh", "rh"):
        table[f"{side}CortexVol"] = sum(table[f"{side}_{region}_volume"] for region in CORTEX)  # type: ignore[assignment]
    table["lhCerebralWhiteMatterVol"], table["rhCerebralWhiteMatterVol"] = volumes(
        "white", 215000, 2
    )
    table |= {region: volumes(region, size, 1)[0] for region, size in _MIDLINE.items()}
    return pd.DataFrame(table | {ETIV: head.round()})


def draw_surfaces(visits: pd.DataFrame, generator: np.random.Generator) -> pd.DataFrame:
    """Return each cortical region's thickness in mm and area in mm2, which fit its volume.

    Atrophy thins the cortex, while a larger head has more of it.
    """
    head = np.log(visits[ETIV].to_numpy() / 1.5e6)
    damage = visits["severity"].to_numpy() + 0.025 * (
        visits["age"].to_numpy() - 73 + visits["month"].to_numpy() / 12
    )
    shared = 0.6 * visits["site_effect"].to_numpy() + 0.025 * _lasting_noise(visits, 0.9, generator)
    thicknesses, areas = {}, {}
    for region, size, typical in zip(CORTEX, _CORTEX_SIZES, _CORTEX_THICKNESSES, strict=True):
        atrophy = _ATROPHY.get(region, -0.02) * damage
        for side in ("lh", "rh"):
            volume = visits[f"{side}_{region}_volume"].to_numpy()
            unexplained = np.log(volume / size) - head - atrophy
            noise = 0.03 * _lasting_noise(visits, 0.7, generator)
            thickness = typical * np.exp(0.75 * atrophy + 0.3 * unexplained + shared + noise)
            thicknesses[f"{side}_{region}_thickness"] = thickness.clip(1, 4.8).round(3)
            # Grey matter bulges, so it is more than the white surface times the thickness.
            bulge = 1.12 * np.exp(head / 3)
            areas[f"{side}_{region}_area"] = np.round(volume / thickness / bulge)
    return pd.DataFrame(thicknesses | areas, visits.index)
