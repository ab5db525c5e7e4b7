"""The `wavetank` command. Its imports come late, so that the result folder is cleared first."""

import sys

from wavetank.cli import arguments
from wavetank.errors import BadInput

_INTERRUPTED = 130  # Typer's status for Ctrl-C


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
    from wavetank.search import workers
    from wavetank.sim.blame import Unsupported

    if sys.argv[1:3] == ["serve", "streams"]:  # the other commands take a second to import
        from wavetank.cli.serving import alone as app
    else:
        from wavetank.cli.app import app
    try:
        app()
    except Unsupported as error:
        raise BadInput(str(error)) from None
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            raise KeyboardInterrupt from None
        raise
    finally:
        workers.stop_all()
