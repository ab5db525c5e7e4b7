"""rakaia's ASGI server (PyPI: rakaia-streams), unmodified.

wavetank run streams --server examples/rakaia_server.py:create_app --allow payload-intact
"""

from rakaia import create_app

__all__ = ["create_app"]
