import sys

from cohortlens.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
