import sys

from streamnb.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
