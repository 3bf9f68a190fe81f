"""`python -m relation_det`, which is how torchrun starts the command."""

import sys

from relation_det.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
