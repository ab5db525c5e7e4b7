"""The `wavetank` command: its entry point, and the exit status of whatever goes wrong.

`app.py` lists the commands, and says which module has each. Imports come late here, so that the
result folder is cleared first, and so that a command imports only what it needs.
"""

import sys

from wavetank.cli import arguments
from wavetank.errors import BadInput

_INTERRUPTED = 130  # Typer's status for Ctrl-C
_NEED_WORKERS = "run", "replay", "gate", "explore", "mutants"


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        arguments.clear_result_folder(sys.argv[1:])
        arguments.refuse_blanks(sys.argv[1:])
        _dispatch()
    except BadInput as error:
        from wavetank.cli.output import print_error

        print_error(str(error))
        sys.exit(2)
    except KeyboardInterrupt:
        print("wavetank: interrupted", file=sys.stderr)
        sys.exit(3)
    except Exception:
        # Python's own status for this is 1, which would read as a violation.
        sys.excepthook(*sys.exc_info())
        sys.exit(3)


def _dispatch() -> None:
    from wavetank.search import forking, lean, workers
    from wavetank.sim.blame import Unsupported

    command = sys.argv[1] if len(sys.argv) > 1 else ""
    if command in _NEED_WORKERS and "--help" not in sys.argv:
        forking.prepare(workers.default_hash_seed())
    if command != "serve":  # which runs a user's code in this process
        lean.skip_unused_parts()

    from wavetank.cli.app import application

    try:
        application(command)()
    except Unsupported as error:
        raise BadInput(str(error)) from None
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            raise KeyboardInterrupt from None
        raise
    finally:
        workers.stop_all()
