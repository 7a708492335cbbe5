"""The first paper's 103 volumes, under FreeSurfer's names, with their UCSF column numbers."""

ETIV = "eTIV"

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
_VOLUMES = (
    {
        f"{hemisphere}_{region}_volume": (
            f"ST{number + right * (1 if region == 'insula' else 59)}CV",
            f"{side} {words}",
        )
        for hemisphere, side, right in _SIDES
        for region, (number, words) in CORTEX.items()
    }
    | {
        f"{side}-{structure}": (f"ST{number + 59 * right}SV", f"{side} {words}")
        for _, side, right in _SIDES
        for structure, (number, words) in SUBCORTEX.items()
    }
    | _OTHERS
)

VOLUMES = tuple(_VOLUMES)
UCSF_COLUMNS = {name: column for name, (column, _) in _VOLUMES.items()}
# What ADNIMERGE has instead: both sides summed.
SUMMED_VOLUMES = {
    "Ventricles": "Ventricles",
    "Hippocampus": "Hippocampus",
    "WholeBrain": "Whole brain",
    "Entorhinal": "Entorhinal cortex",
    "Fusiform": "Fusiform gyrus",
    "MidTemp": "Middle temporal gyrus",
}
_TITLES = {name: title for name, (_, title) in _VOLUMES.items()} | SUMMED_VOLUMES


def region_title(name: str) -> str | None:
    return _TITLES.get(name)


def worse_volume(name: str) -> int:
    """Tissue shrinks with disease and fluid spaces grow; head size and vessels say nothing."""
    if name not in _TITLES or name == ETIV or "vessel" in name:
        return 0
    return 1 if "ventricle" in _TITLES[name].lower() or name == "CSF" else -1
