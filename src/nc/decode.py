"""`python -m nc.decode` is `noisy-channel decode`."""

import sys

from nc.cli import main

if __name__ == "__main__":
    main(["decode", *sys.argv[1:]])
