"""Running a notebook in a Jupyter kernel."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from wavetank.errors import BadInput

_NAME = "wavetank"
# ipykernel, without what only a person at a notebook needs. `-P` keeps the folder off the path.
_COMMAND = [sys.executable, "-P", "-m", "wavetank.report.lean_kernel", "-f", "{connection_file}"]
_COMMAND += ["--HistoryManager.enabled=False"]


def execute(notebook: Any, folder: Path) -> None:
    """On this very Python, whatever kernels the user has, and over sockets in a private folder."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        specification = Path(scratch, _NAME, "kernel.json")
        specification.parent.mkdir()
        specification.write_text(json.dumps({"argv": _COMMAND, "language": "python"}))
        manager = AsyncKernelManager(
            kernel_name=_NAME,
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[scratch]),
            transport="ipc",
            ip=f"{scratch}/k",
        )
        # The kernel is killed at the end, since its own shutdown can print an error from ZeroMQ.
        # So its temporary files must be where they are removed for it.
        client = NotebookClient(
            notebook, manager, record_timing=False, timeout=600, shutdown_kernel="immediate"
        )
        environment = os.environ | {"IPYTHONDIR": scratch, "TMPDIR": scratch}
        try:
            client.execute(cwd=str(folder), env=environment, cleanup_kc=True)
        except CellExecutionError as error:
            if error.ename == BadInput.__name__:  # such as a table that is damaged near its end
                raise BadInput(f"in {folder}: {error.evalue}") from None
            raise
