"""What `wavetank live` is pointed at: the release's servers, each with one of its mutants."""

from wavetank.mutants import sessions as session_mutants
from wavetank.mutants import stream_writes
from wavetank_impl.files import LocalFiles
from wavetank_impl.sessions.example import pipe

streams = stream_writes.NoFencing(LocalFiles("live-streams"))
sessions = session_mutants.OutputWritable([pipe], LocalFiles("live-sessions"))
