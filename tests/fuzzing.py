"""Mangle small valid inputs at random. Anything but a result or a `CohortError` is a fault."""

import random
import traceback
from pathlib import Path

import cohortlens as cl
from cohortlens.api.description import describe

_VISITS = "id,seen,dx,score,sex\n" + "".join(
    f"{n},{2010 + visit}-03-{13 + n},{'AD' if visit and n % 2 else 'MCI'},"
    f"{20.5 + n - visit},{'fm'[n % 3 > 0]}\n"
    for n in range(1, 7)
    for visit in range(2)
)
_SHEET = {"id": "id", "time": "seen", "label": "dx", "from_": "MCI", "to": "AD"}
_ASEG = (
    "# cvs_version 7.4.1\n# Measure E, eTIV, Estimated, 1500000.0, mm^3\n# ColHeaders Index "
    "Volume_mm3 StructName\n1 3000.5 Left-Hippocampus\n2 900 CSF\n"
)
_APARC = "# ColHeaders StructName GrayVol\ncuneus 3000\ninsula 6000\n"


def _rows(header, line):
    """Two visits of four subjects, of whom two get worse."""
    return (
        header
        + "\n"
        + "".join(line(n, visit, visit * (n % 2)) + "\n" for n in range(1, 5) for visit in range(2))
    )


# Each target's files, and how to load them from their folder.
TARGETS = {
    "table": ({"t.csv": _VISITS}, lambda folder: cl.load_cohort(folder / "t.csv", **_SHEET)),
    "visits": (
        {"t.csv": _VISITS.replace(",", ";").replace(".", ",")},
        lambda folder: cl.load_cohort(
            folder / "t.csv", "markers", id="id", time="seen", label="dx"
        ),
    ),
    "join": (
        {"t.csv": _VISITS, "j.csv": "id,date,tau\n1,14.01.2010,>80\n2,15.01.2010,3\n"},
        lambda folder: cl.load_cohort(folder / "t.csv", join=folder / "j.csv", **_SHEET),
    ),
    "where and config": (
        {"c.toml": "where = [\"score >= 21 and sex in ('f', m) or seen is missing\"]\nseed = 3\n"},
        lambda folder: (
            (folder / "t.csv").write_text(_VISITS)
            and cl.load_cohort(folder / "t.csv", config=folder / "c.toml", **_SHEET)
        ),
    ),
    "freesurfer": (
        {
            f"fs/{n}/stats/{name}": text
            for n in (1, 2)
            for name, text in (
                ("aseg.stats", _ASEG),
                ("lh.aparc.stats", _APARC),
                ("rh.aparc.stats", _APARC),
            )
        },
        lambda folder: (
            (folder / "t.csv").write_text(_VISITS)
            and cl.load_cohort(folder / "t.csv", volumes=folder / "fs", **_SHEET)
        ),
    ),
    "adni": (
        {
            "dx.csv": _rows(
                "PHASE,RID,PTID,VISCODE,VISCODE2,EXAMDATE,DIAGNOSIS",
                lambda n, v, worse: (
                    f"ADNI2,{n},002_S_000{n},v0{3 + v},{'m12' if v else 'bl'},"
                    f"201{v}-05-20,{2 + worse}"
                ),
            ),
            "demog.csv": _rows(
                "RID,VISCODE2,PTDOB,PTGENDER,GENOTYPE,MMSCORE",
                lambda n, v, worse: f"{n},{'m12' if v else 'sc'},05/194{n},{1 + n % 2},3/4,2{n}",
            ),
            "fs.csv": _rows(
                "RID,VISCODE,IMAGEUID,OVERALLQC,ST10CV,ST29SV",
                lambda n, v, worse: f"{n},v0{3 + v},{n}{v},Pass,1500000,3{n}00",
            ),
        },
        cl.load_cohort,
    ),
    "aibl": (
        {
            "dx.csv": _rows(
                "RID,SITEID,VISCODE,DXCURREN,EXAMDATE,MMSCORE",
                lambda n, v, worse: f"{n},1,{'m18' if v else 'bl'},{2 + worse},05/20/201{v},2{n}",
            ),
            "aseg.csv": _rows(
                "Measure:volume,Left-Hippocampus,IntraCranialVol",
                lambda n, v, worse: f"sub-AIBL{n}_ses-M{18 * v:03d},3{n}00,1500000",
            ),
        },
        cl.load_cohort,
    ),
    "oasis-2": (
        {
            "o.csv": _rows(
                "Subject ID,MRI ID,MR Delay,M/F,Age,CDR,eTIV,nWBV",
                lambda n, v, worse: (
                    f"OAS2_000{n},OAS2_000{n}_MR{v + 1},{400 * v},M,7{n},"
                    f"{0.5 + worse / 2},1500,0.7{n}"
                ),
            )
        },
        cl.load_cohort,
    ),
    "oasis-3": (
        {
            "d1.csv": _rows(
                "OASISID,days_to_visit,NORMCOG,MCIAMEM,DEMENTED",
                lambda n, v, worse: f"OAS3000{n},{400 * v},0,{1 - worse},{worse}",
            ),
            "b4.csv": _rows(
                "OASISID,days_to_visit,MMSE,CDRTOT,AgeatEntry",
                lambda n, v, worse: f"OAS3000{n},{400 * v + 3},2{n},0.5,7{n}",
            ),
        },
        cl.load_cohort,
    ),
    "nacc": (
        {
            "n.csv": _rows(
                "NACCID,VISITYR,VISITMO,VISITDAY,NACCUDSD,NACCMMSE,NACCNE4S",
                lambda n, v, worse: f"NACC{n},201{v},5,20,{3 + worse},2{n},1",
            )
        },
        cl.load_cohort,
    ),
}
_PIECES = [
    *(bytes([byte]) for byte in b",;\t\n\r\"' .-/#<(=0\xff"),
    b"NA",
    b"-4",
    b"1e400",
    b"99999999999999999999",
    b"2011-13-45",
    b"x",
    b"\xc3\xa9",
    b"bl",
    b"",
]


def mangle(content, rng):
    lines = content.splitlines(keepends=True) or [b""]
    place, kind = rng.randrange(len(content) + 1), rng.randrange(6)
    if kind == 0:
        return content[:place]
    if kind == 1:
        return b"".join(
            [
                *rng.choices(lines[:1], k=rng.choice([0, 1, 1, 1])),
                *rng.choices(lines, k=rng.randrange(12)),
            ]
        )
    if kind in (2, 3):  # one cell, or a whole column below the header
        rows = [line.rstrip(b"\n").split(b",") for line in lines]
        column = rng.randrange(8)
        piece = rng.choice(_PIECES)
        for row in rows[1:] if kind == 2 else [rng.choice(rows)]:
            row[column % len(row)] = piece
        return b"\n".join(map(b",".join, rows))
    return content[:place] + rng.choice(_PIECES) + content[place + rng.randrange(4) :]


def faults(target, seeds, folder):
    """Return the first seed that reaches each place where something unexpected is raised."""
    (files, load), found = TARGETS[target], {}
    for seed in [None, *seeds]:  # None leaves the files valid, and they must load
        rng, contents = random.Random(seed), {name: text.encode() for name, text in files.items()}
        for name in [] if seed is None else rng.choices(list(files), k=rng.choice([1, 1, 2, 3])):
            contents[name] = mangle(contents[name], rng)
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        try:
            describe(load(folder))
        except Exception as error:
            if seed is None or not isinstance(error, cl.CohortError):
                frame = [
                    frame
                    for frame in traceback.extract_tb(error.__traceback__)
                    if "cohortlens" in frame.filename
                ][-1]
                found.setdefault(
                    f"{Path(frame.filename).name}:{frame.lineno} {type(error).__name__}",
                    (seed, str(error)[:90]),
                )
    return found
