"""Install from a wheel and from a git URL, outside the checkout, and run the demo.

Needs `uv`. As root, the wheel's demo runs as an unprivileged user, to whom the install and the
home folder are read-only.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE, show

NOBODY = 65534


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=False, **options).returncode == 0


def installed(home, python, *requirement):
    return run("uv", "venv", "--quiet", "--python", python, home) and run(
        "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", home, *requirement
    )


def demo_runs(home, out, unprivileged):
    out.mkdir()
    out.chmod(0o777)
    user = {"user": NOBODY, "group": NOBODY, "env": {"HOME": str(home)}} if unprivileged else {}
    done = run(
        home / "bin/cohortlens",
        "demo",
        "--quick",
        "--subjects",
        300,
        "--out",
        "demo",
        cwd=out,
        **user,
    )
    return done and len(list(out.glob("demo/*/report.html"))) == 2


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
            works = installed(home := folder / f"env{number}", python, *requirement) and demo_runs(
                home, folder / f"out{number}", unprivileged
            )
            rows.append({"install": case, "read-only, not root": unprivileged, "demo runs": works})
    show("installs", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
