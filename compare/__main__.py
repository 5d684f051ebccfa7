"""`python -m compare` is the `planlab` command."""

import sys
from pathlib import Path

from compare.cli import main

if __name__ == "__main__":
    # Python puts the working folder first, where a user's tasks.py would hide ours.
    sys.path.insert(0, str(Path(__file__).parent.parent))
    sys.exit(main())
