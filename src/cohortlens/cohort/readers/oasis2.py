"""OASIS-2: one sheet of visits, with whole-brain volume."""

import pandas as pd

from cohortlens.cohort.freesurfer.model import Scans
from cohortlens.cohort.model import Flow
from cohortlens.cohort.readers.mapping import Headers, Mapping, has
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.source import DAYS_PER_MONTH, Source, subject_matching
from cohortlens.vocabulary.regions import ETIV


def recognises(header: list[str]) -> bool:
    return has(header, "Subject ID", "MRI ID", "MR Delay", "CDR")


_subject_named = subject_matching(r"OAS2_\d+")


def read(headers: Headers, readings: Readings) -> Source:
    mapping, flow = Mapping.load("oasis2", readings), Flow()
    path, table = next(
        mapping.tables({path: header for path, header in headers.items() if recognises(header)})
    )
    keys = pd.DataFrame(
        {
            "subject": table.text("Subject ID").str.upper(),
            "months": table.numbers("MR Delay") / DAYS_PER_MONTH,
        }
    )
    part = keys.join(mapping.extract(table)).assign(scan=table.text("MRI ID"))
    rows = mapping.merge([part], ["subject", "months"], flow)
    flow.start(rows["subject"])
    flow.notes.append(
        "OASIS-2 has no diagnosis per visit: CDR 0 is read as CN, 0.5 as MCI and 1 or more as "
        "dementia."
    )
    scans = None
    if has(table.names, "eTIV", "nWBV"):
        head = 1000 * table.numbers("eTIV")  # given in cm3
        volumes = pd.DataFrame({"WholeBrain": table.numbers("nWBV") * head, ETIV: head})
        scans = Scans(keys.assign(failed=False, version="unknown"), volumes, None)
    return mapping.source(
        rows,
        flow,
        key_names=("Subject ID",),
        subject_of=_subject_named,
        scans=scans,
        tables_read=[path],
    )
