"""Every tool's spelling of a volume, mapped to one name."""

import re
from functools import cache

from cohortlens.vocabulary.regions import CORTEX, ETIV, SUBCORTEX, UCSF_COLUMNS, VOLUMES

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
    names = {name: name for name in VOLUMES} | {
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
def volume_name(spelling: str) -> str | None:
    """Return the name of one of the 103 volumes, or None for anything else."""
    if tadpole := re.match(r"(ST\d+[CS]V)_UCSFFSX", spelling, re.IGNORECASE):
        spelling = tadpole[1]
    return _NAMES.get(_key(spelling))
