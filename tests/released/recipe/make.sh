#!/bin/sh
# Writes written.tar.gz. `python` must be one that imports release f961796.
set -eu
released=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
cp -R "$released/project/." "$released"/recipe/*.py "$scratch"
cd "$scratch"

wavetank() { python -m wavetank "$@"; }
fails() { status=0; "$@" || status=$?; test "$status" = 1; }

wavetank run findings --jobs 1 --out findings
fails wavetank run offload/crashes --handlers original --jobs 1 --out original
fails wavetank run offload/crashes --handlers handlers.py:small --seeds 2000 --jobs 1 --out small
fails wavetank run offload/crashes --handlers handlers.py:large --seeds 2000 --jobs 1 --out large
fails env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --tb=line orders.py
wavetank mutants --jobs 1 --out . \
    torn-read lazy-history killed-append-stays stuck-reservation archives-empty-segment \
    shared-temporary public-apply idle-backlog long-directory unsynced-file unsynced-directory \
    archive-retries-fsync timeout-as-success reserves-the-tail append-archives repeats-on-retry \
    unjournaled-clock trusts-old-count \
    producer-state-apart poll-false-eof forks-die-with-source retry-renumbered \
    replay-resends journaled-before-done

wavetank pin findings/findings-01-torn-read/history-is-prefix-0.json
# Seeds are dealt to shards in blocks. The fresh ones start in a block of the second shard.
fails wavetank gate --seed 3232 --jobs 1 --out gate
fails wavetank gate --seed 3232 --jobs 1 --shard 1/2 --out shard-1
wavetank gate --seed 3232 --jobs 1 --shard 2/2 --out shard-2 || test $? = 1
rm gate/report.*

wavetank run scenarios --jobs 1 --out scenarios-run

port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
# Real runs are not repeatable, and one may miss its bug. Then run this script again.
mkdir live-streams live-sessions
for target in streams/v1 sessions/pipes/demo/uppercase; do
    protocol=${target%%/*}
    fails wavetank live "$protocol" --url "http://127.0.0.1:$port/${target#*/}" --time 20s \
        --start "python -m hypercorn -w 0 -b 127.0.0.1:$port broken_servers:$protocol" \
        --out "live/$protocol"
done
fails wavetank check offload.jsonl --json >offload-checked.json

python write_data.py

tar --sort=name --owner=0 --group=0 --numeric-owner -czf "$released/written.tar.gz" \
    findings original small large reports mutants pins gate shard-1 shard-2 scenarios-run live \
    offload-checked.json data
rm -r "$scratch"
