"""The names under which failure files of format 1 import their planted bugs."""

import sys

from wavetank.protocols.mutants import MUTANTS, client, log, offload, reads, sessions, writes

__all__ = ["MUTANTS"]

sys.modules["wavetank.mutants.offload"] = offload
sys.modules["wavetank.mutants.sessions"] = sessions
sys.modules["wavetank.mutants.stream_client"] = client
sys.modules["wavetank.mutants.stream_log"] = log
sys.modules["wavetank.mutants.stream_reads"] = reads
sys.modules["wavetank.mutants.stream_writes"] = writes
