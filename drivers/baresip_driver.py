#!/usr/bin/env python3
"""A SIP driver that places one real call for each turn. Copy it as a template for a custom driver.

A driver reads one JSON request from stdin and writes one JSON reply to stdout. All other output must go to
stderr, which the report includes if the turn fails.
"""

import json
import os
import sys
from importlib.util import find_spec

AGENT_ERROR_EXIT_CODE = 1
#: Reports an error that is not the agent's, such as a missing program. It is EX_CONFIG in sysexits.h.
SETUP_ERROR_EXIT_CODE = 78


def main() -> int:
    """Runs the turn that stdin describes, and returns the exit code."""
    # Imported here, because the interpreter that starts this script may not have the package.
    from voicetestops.cli.baresip_driver import run_single_turn
    from voicetestops.core.errors import AgentError, SetupError

    request = json.load(sys.stdin.buffer)
    try:
        reply = run_single_turn(request)
    except AgentError as error:
        print(error, file=sys.stderr)
        return AGENT_ERROR_EXIT_CODE
    except (SetupError, OSError) as error:
        print(error, file=sys.stderr)
        return SETUP_ERROR_EXIT_CODE
    print(json.dumps(reply))
    return 0


if __name__ == "__main__":
    # Under pipx, or with an inactive virtual environment, `python3` cannot import the package.
    if not find_spec("voicetestops") and (python_path := os.environ.pop("VOICE_TESTOPS_PYTHON", None)):
        os.execv(python_path, [python_path, *sys.argv])
    sys.exit(main())
