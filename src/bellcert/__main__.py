"""`python -m bellcert`."""

import sys

from bellcert._cli import main

if __name__ == "__main__":
    sys.exit(main())
