"""Install from a wheel and a git URL, outside the checkout, and run the demo and each outcome.

Needs `uv`. As root, the wheel's commands run as an unprivileged user, to whom the install and the
home folder are read-only.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE, show

# isort: split
from killing import KINDS, arguments

NOBODY = 65534


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=False, **options).returncode == 0


def installed(home, python, *requirement):
    return run("uv", "venv", "--quiet", "--python", python, home) and run(
        "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", home, *requirement
    )


def what_runs(home, out, unprivileged):
    """Return whether the demo ends with its reports, and `select` for each kind of outcome."""
    out.mkdir()
    out.chmod(0o777)
    user = {"user": NOBODY, "group": NOBODY, "env": {"HOME": str(home)}} if unprivileged else {}

    def reports(name, *command):
        done = run(home / "bin/cohortlens", *command, "--out", name, cwd=out, **user)
        return len(list((out / name).rglob("report.html"))) if done else 0

    demo = reports("demo", "demo", "--quick", "--subjects", 300) == 2
    return {"demo": demo} | {case: reports(case, *arguments(case, out)) == 1 for case in KINDS}


def main(oldest=sys.executable, newest=sys.executable):
    """`oldest` runs the lowest dependencies that are allowed, and `newest` the latest."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        run("uv", "build", "--quiet", "--wheel", "--out-dir", folder, HERE.parent)
        wheel = next(folder.glob("*.whl"))
        lowest = ("--resolution", "lowest-direct", "-r", HERE.parent / "pyproject.toml", wheel)
        cases = {
            "wheel, oldest dependencies": (oldest, lowest, os.geteuid() == 0),
            "git URL, newest dependencies": (newest, (f"git+{HERE.parent.as_uri()}",), False),
        }
        rows = []
        for number, (case, (python, requirement, unprivileged)) in enumerate(cases.items()):
            works = {"installs": installed(home := folder / f"env{number}", python, *requirement)}
            if works["installs"]:
                works |= what_runs(home, folder / f"out{number}", unprivileged)
            rows.append({"install": case, "read-only, not root": unprivileged} | works)
    show("installs", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
