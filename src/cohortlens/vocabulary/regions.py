"""The first paper's 103 volumes, and the thickness and area of its 68 cortical regions.

They go by FreeSurfer's names, and have their UCSF column numbers.
"""

from collections.abc import Iterable

ETIV = "eTIV"
VOLUME, THICKNESS, AREA = "volume", "thickness", "area"
PLURALS = {VOLUME: "volumes", THICKNESS: "thicknesses", AREA: "areas"}
# Each is divided by this power of eTIV. A larger head has more cortex, but hardly a thicker one.
HEAD_SIZE_POWERS = {VOLUME: 1, THICKNESS: 0, AREA: 2 / 3}

# The number is the left side's in ADNI's UCSF tables; the right side's is 59 more.
CORTEX = {
    "bankssts": (13, "banks of superior temporal sulcus"),
    "caudalanteriorcingulate": (14, "caudal anterior cingulate"),
    "caudalmiddlefrontal": (15, "caudal middle frontal"),
    "cuneus": (23, "cuneus"),
    "entorhinal": (24, "entorhinal cortex"),
    "frontalpole": (25, "frontal pole"),
    "fusiform": (26, "fusiform gyrus"),
    "inferiorparietal": (31, "inferior parietal"),
    "inferiortemporal": (32, "inferior temporal"),
    "isthmuscingulate": (34, "isthmus of cingulate"),
    "lateraloccipital": (35, "lateral occipital"),
    "lateralorbitofrontal": (36, "lateral orbitofrontal"),
    "lingual": (38, "lingual gyrus"),
    "medialorbitofrontal": (39, "medial orbitofrontal"),
    "middletemporal": (40, "middle temporal"),
    "paracentral": (43, "paracentral lobule"),
    "parahippocampal": (44, "parahippocampal gyrus"),
    "parsopercularis": (45, "pars opercularis"),
    "parsorbitalis": (46, "pars orbitalis"),
    "parstriangularis": (47, "pars triangularis"),
    "pericalcarine": (48, "pericalcarine cortex"),
    "postcentral": (49, "postcentral gyrus"),
    "posteriorcingulate": (50, "posterior cingulate"),
    "precentral": (51, "precentral gyrus"),
    "precuneus": (52, "precuneus"),
    "rostralanteriorcingulate": (54, "rostral anterior cingulate"),
    "rostralmiddlefrontal": (55, "rostral middle frontal"),
    "superiorfrontal": (56, "superior frontal"),
    "superiorparietal": (57, "superior parietal"),
    "superiortemporal": (58, "superior temporal"),
    "supramarginal": (59, "supramarginal gyrus"),
    "temporalpole": (60, "temporal pole"),
    "transversetemporal": (62, "transverse temporal"),
    "insula": (129, "insula"),  # the exception: its right side is 130
}
SUBCORTEX = {
    "Lateral-Ventricle": (37, "lateral ventricle"),
    "Inf-Lat-Vent": (30, "inferior lateral ventricle"),
    "Cerebellum-White-Matter": (18, "cerebellar white matter"),
    "Cerebellum-Cortex": (17, "cerebellar cortex"),
    "Thalamus-Proper": (61, "thalamus"),
    "Caudate": (16, "caudate"),
    "Putamen": (53, "putamen"),
    "Pallidum": (42, "pallidum"),
    "Hippocampus": (29, "hippocampus"),
    "Amygdala": (12, "amygdala"),
    "Accumbens-area": (11, "accumbens"),
    "VentralDC": (65, "ventral diencephalon"),
    "vessel": (66, "vessels"),
}
_OTHERS = {
    "lhCortexVol": ("ST147SV", "Left cortex"),
    "rhCortexVol": ("ST148SV", "Right cortex"),
    "lhCerebralWhiteMatterVol": ("ST150SV", "Left cerebral white matter"),
    "rhCerebralWhiteMatterVol": ("ST151SV", "Right cerebral white matter"),
    "3rd-Ventricle": ("ST127SV", "Third ventricle"),
    "4th-Ventricle": ("ST9SV", "Fourth ventricle"),
    "Brain-Stem": ("ST1SV", "Brain stem"),
    "CSF": ("ST7SV", "CSF"),
    ETIV: ("ST10CV", "Intracranial volume"),
}
_SIDES = (("lh", "Left", 0), ("rh", "Right", 1))


def _cortical(measure: str, ucsf_kind: str, ending: str) -> dict[str, tuple[str, str]]:
    return {
        f"{hemisphere}_{region}_{measure}": (
            f"ST{number + right * (1 if region == 'insula' else 59)}{ucsf_kind}",
            f"{side} {words}{ending}",
        )
        for hemisphere, side, right in _SIDES
        for region, (number, words) in CORTEX.items()
    }


_THICKNESSES, _AREAS = _cortical(THICKNESS, "TA", " thickness"), _cortical(AREA, "SA", " area")
_VOLUMES = (
    _cortical(VOLUME, "CV", "")
    | {
        f"{side}-{structure}": (f"ST{number + 59 * right}SV", f"{side} {words}")
        for _, side, right in _SIDES
        for structure, (number, words) in SUBCORTEX.items()
    }
    | _OTHERS
)

_ALL = _VOLUMES | _THICKNESSES | _AREAS

VOLUMES, THICKNESSES, AREAS = tuple(_VOLUMES), tuple(_THICKNESSES), tuple(_AREAS)
UCSF_COLUMNS = {name: column for name, (column, _) in _ALL.items()}
# What ADNIMERGE has instead: both sides summed.
SUMMED_VOLUMES = {
    "Ventricles": "Ventricles",
    "Hippocampus": "Hippocampus",
    "WholeBrain": "Whole brain",
    "Entorhinal": "Entorhinal cortex",
    "Fusiform": "Fusiform gyrus",
    "MidTemp": "Middle temporal gyrus",
}
MEASURES = {VOLUME: (*SUMMED_VOLUMES, *VOLUMES), THICKNESS: THICKNESSES, AREA: AREAS}
_MEASURE_OF = {name: measure for measure, names in MEASURES.items() for name in names}
_TITLES = {name: title for name, (_, title) in _ALL.items()} | SUMMED_VOLUMES


def region_title(name: str) -> str | None:
    return _TITLES.get(name)


def measure_of(name: str) -> str | None:
    """Return "volume", "thickness" or "area", or None if the name is no brain measure's."""
    return _MEASURE_OF.get(name)


def by_measure(names: Iterable[str]) -> dict[str, list[str]]:
    """Sort the brain measures among these names by what they measure."""
    names = list(names)
    groups = {key: [name for name in names if measure_of(name) == key] for key in MEASURES}
    return {measure: group for measure, group in groups.items() if group}


def measure_called(word: str) -> str | None:
    """Return the measure for which a word in an option stands, as `volumes` does."""
    return next((key for key, plural in PLURALS.items() if word.lower() in (key, plural)), None)


def collective(names: Iterable[str]) -> str:
    """Return what to call these brain measures together."""
    return "volumes" if by_measure(names).keys() <= {VOLUME} else "measures"


def head_size_sentence(measures: Iterable[str]) -> str:
    """Say how each of these measures was treated."""
    treatments = {
        VOLUME: "Brain volumes were divided by eTIV.",
        THICKNESS: "Cortical thickness, in mm, was not corrected for head size.",
        AREA: "Cortical areas were divided by eTIV to the power of 2/3.",
    }
    present = set(measures)
    return " ".join(words for measure, words in treatments.items() if measure in present)


def worse_in_region(name: str) -> int:
    """Tissue shrinks and thins with disease, and fluid spaces grow.

    Head size and vessels say nothing. Nor does area, which is mostly set in development.
    """
    if measure_of(name) in (None, AREA) or name == ETIV or "vessel" in name:
        return 0
    return 1 if "ventricle" in _TITLES[name].lower() or name == "CSF" else -1
