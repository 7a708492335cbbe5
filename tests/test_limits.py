"""Input past a limit is refused, in a process whose memory and CPU time are capped."""

import subprocess
import sys
import zipfile

import fuzzing
import pandas as pd
import pytest

import cohortlens as cl
from cohortlens import limits

CAPPED = (
    "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)); "
    "resource.setrlimit(resource.RLIMIT_CPU, (40, 40));"
    "from cohortlens.cli.main import console; console()"
)


def too_many_rows(path):
    path.write_text("dx,x\n" + "a,1\nb,2\n" * limits.MAX_ROWS)


def too_many_columns(path):
    path.write_text(
        ",".join(f"c{n}" for n in range(4 * limits.MAX_COLUMNS))
        + "\n"
        + ",".join("1" * 4 * limits.MAX_COLUMNS)
        + "\n"
    )


def too_many_classes(path):
    path.write_text("dx,x\n" + "".join(f"c{n},{n % 7}\n" for n in range(50_000)))


def too_large(path):
    with path.open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)  # sparse, so it takes no room


def unpacks_too_far(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/worksheets/sheet1.xml", "w", force_zip64=True) as sheet,
    ):
        for _ in range((limits.MAX_UNPACKED_BYTES >> 24) + 1):
            sheet.write(bytes(2**24))


def stray_cell(path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"dx": ["a", "b"], "x": [1, 2]}).to_excel(book, index=False)
        book.sheets["Sheet1"]["XFD1048576"] = "stray"


@pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux's resource limits and sparse files"
)
@pytest.mark.parametrize(
    "make",
    [too_many_rows, too_many_columns, too_many_classes, too_large, unpacks_too_far, stray_cell],
)
def test_input_past_a_limit_is_refused(make, tmp_path):
    make(path := tmp_path / ("data.xlsx" if make in (unpacks_too_far, stray_cell) else "data.csv"))
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, "inspect", path, "--label", "dx"],
        capture_output=True,
        text=True,
        check=False,
    )
    path.unlink()
    assert done.returncode == 2
    assert "limit" in done.stderr


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_mangled_input_gives_only_clear_errors(target, tmp_path):
    assert fuzzing.faults(target, range(40), tmp_path) == {}


def test_a_roster_number_beyond_64_bits_does_not_overflow(tmp_path):
    assert fuzzing.faults("adni", [209], tmp_path) == {}


def test_arrays_have_the_same_limits():
    with pytest.raises(cl.CohortError, match="limit of 32 classes"):
        cl.value_subjects([[n] for n in range(40)], range(40))
