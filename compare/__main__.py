"""`python -m compare` is the `planlab` command."""

import os
import sys

if __name__ == "__main__":
    # Python puts the working folder first, where a user's tasks.py would hide ours.
    sys.path.sort(key=lambda folder: folder == os.getcwd())
    sys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))
    from compare.cli import main

    sys.exit(main())
