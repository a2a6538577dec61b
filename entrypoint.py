"""The script that action.yml runs on the runner's own Python: entrypoint.py prepare|baseline|run|publish."""

import sys

from voicetestops.github.launcher import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
