"""The examples that end each `--help`: by command, what each is for and the line to type."""

_FAILURE = "reports/latest/findings-01-torn-read/history-is-prefix-0.json"

EXAMPLES = {
    "": {
        "See a real bug as a story": "wavetank run findings/01-torn-read",
        "Set up the gate for your project": "wavetank init",
        "See the options and examples of a command": "wavetank gate --help",
    },
    "init": {
        "Find the code, and write the settings and a CI job": "wavetank init",
        "Choose among several applications": "wavetank init --handlers src/shop/app.py:app",
        "Write a GitLab job that installs wavetank from a wheel in your repository": (
            "wavetank init --ci gitlab --install-from vendor/wavetank-0.1.0-py3-none-any.whl"
        ),
    },
    "list": {"See what there is to run": "wavetank list"},
    "run": {
        "Find a bug in the published offload": "wavetank run offload/crashes --handlers original",
        "Test your Restate application for a minute": (
            "wavetank run restate --handlers app.py:app --time 1m"
        ),
        "Test your stream server on a network that loses more": (
            "wavetank run streams/producers --server server.py:app --set faults.drop=0.1"
        ),
    },
    "replay": {
        "After `wavetank run findings/01-torn-read`, see every event": (
            f"wavetank replay {_FAILURE} --trace"
        ),
        "Try the same faults on a repair": f"wavetank replay {_FAILURE} --handlers hardened",
    },
    "gate": {
        "Use the settings in pyproject.toml": "wavetank gate",
        "Name the code, and take five minutes": "wavetank gate --handlers app.py:app --time 5m",
        "Do the first half, to be merged later": "wavetank gate --shard 1/2 --out shards/1",
    },
    "merge": {
        "After `wavetank gate --shard I/2 --out shards/I`": "wavetank merge shards/1 shards/2"
    },
    "pin": {
        "Keep a failure for every later gate": f"wavetank pin {_FAILURE}",
    },
    "report": {
        "Report on the last run": "wavetank report",
        "Say what has changed since an earlier result": (
            "wavetank report reports/latest --baseline reports/last-release"
        ),
    },
    "live": {
        "Test a stream server that is running": (
            "wavetank live streams --url http://127.0.0.1:4437/v1"
        ),
        "Let wavetank start it, so that it can also kill it": (
            "wavetank live streams --url http://127.0.0.1:4437/v1 "
            "--start 'wavetank serve streams --data data'"
        ),
    },
    "check": {"Judge what your own clients recorded": "wavetank check history.jsonl"},
    "explore": {
        "Try every place for one fault in the published offload": (
            "wavetank explore offload/crashes --handlers original --faults 1"
        ),
    },
    "mutants": {
        "Plant one bug": "wavetank mutants torn-read",
        "Plant each in turn": "wavetank mutants",
    },
    "salvage": {"Copy what is whole to a new folder": "wavetank salvage data data-salvaged"},
    "serve": {"Serve Durable Streams from memory": "wavetank serve streams"},
    "serve streams": {
        "Keep the streams in a folder": "wavetank serve streams --port 4437 --data data",
    },
    "serve sessions": {
        "Serve your agent": "wavetank serve sessions --app agents.py:shop --data data",
    },
    "serve offload": {
        "Serve the hardened offload, with its archive in a folder": (
            "wavetank serve offload --data archive"
        ),
    },
}
