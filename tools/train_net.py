#!/usr/bin/env python
"""Train or score a model: `relation-det train`, under the name that Detectron2 projects use."""

import sys

from relation_det.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
