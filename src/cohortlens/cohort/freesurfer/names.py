"""Every tool's spelling of a brain measure, mapped to one name."""

import re
from collections.abc import Collection
from functools import cache

from cohortlens.vocabulary.regions import (
    AREA,
    CORTEX,
    ETIV,
    HEAD_SIZE_POWERS,
    SUBCORTEX,
    THICKNESS,
    UCSF_COLUMNS,
    measure_of,
)

DESIKAN, DKT = "Desikan-Killiany", "DKT"
_ENIGMA = {
    "LatVent": "Lateral-Ventricle",
    "thal": "Thalamus-Proper",
    "caud": "Caudate",
    "put": "Putamen",
    "pal": "Pallidum",
    "hippo": "Hippocampus",
    "amyg": "Amygdala",
    "accumb": "Accumbens-area",
}


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower()).removesuffix("volume")


def _spellings() -> dict[str, str]:
    names = {name: name for name in UCSF_COLUMNS} | {
        column: name for name, column in UCSF_COLUMNS.items()
    }
    for hemisphere, side in (("lh", "Left"), ("rh", "Right")):
        names |= {
            f"ctx-{hemisphere}-{region}": f"{hemisphere}_{region}_volume" for region in CORTEX
        }
        names |= {
            f"{side} {words}": f"{side}-{structure}" for structure, (_, words) in SUBCORTEX.items()
        }
        names |= {f"{side[0]}{short}": f"{side}-{name}" for short, name in _ENIGMA.items()}
        names |= {
            f"{side[0]}_{spelling}_{ending}": f"{hemisphere}_{region}_{measure}"
            for region in CORTEX
            for spelling in (region, region.replace("inal", "il"))  # as in ENIGMA's "entorhil"
            for measure, ending in ((THICKNESS, "thickavg"), (AREA, "surfavg"))
        }
        white = f"{hemisphere}CerebralWhiteMatterVol"
        names |= {
            f"{hemisphere}CorticalWhiteMatterVol": white,
            f"{side} cerebral white matter": white,
        }
        names[f"{side} cerebral cortex"] = f"{hemisphere}CortexVol"
    # FreeSurfer 4.3's totals. Version 8's sTIV is another quantity, and has no entry.
    names |= {"ST19SV": "lhCortexVol", "ST78SV": "rhCortexVol"}
    names |= {"ST20SV": "lhCerebralWhiteMatterVol", "ST79SV": "rhCerebralWhiteMatterVol"}
    names |= dict.fromkeys(
        ("EstimatedTotalIntraCranialVol", "IntraCranialVol", "ICV", "total intracranial"), ETIV
    )
    return {_key(spelling): name for spelling, name in names.items()}


_NAMES = _spellings()


@cache
def measure_name(spelling: str) -> str | None:
    """Return the name of a known volume, thickness or area, or None for anything else."""
    if tadpole := re.match(r"(ST\d+(?:[CS]V|[TS]A))_UCSFFSX", spelling, re.IGNORECASE):
        spelling = tadpole[1]
    return _NAMES.get(_key(spelling))


def needs_head_size(measures: Collection[str]) -> bool:
    return any(HEAD_SIZE_POWERS[measure] for measure in measures)


def is_needed(name: str | None, measures: Collection[str]) -> bool:
    """Return whether one of our names is among these measures, or serves to correct them."""
    return needs_head_size(measures) if name == ETIV else measure_of(name or "") in measures
