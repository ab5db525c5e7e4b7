"""Turning a probe into a test."""

import os

import pytest

LEFT_OUT = ...  # an observation that the probe does not make

_ALL = "WAVETANK_ALL_PROBES"
_SLOW_WHEN_SIMULATED = {"test_rule_14_bad_arguments"}  # 33 MiB cross the child's pipe, twice
# The twins that meet the real server by default: quick ones that ask the most of the SDK.
_USUAL_WHEN_REAL = {
    "test_rule_03_command_buffer",
    "test_rule_04_snapshot_per_attempt",
    "test_rule_05_lazy_state",
    "test_rule_06_journal",
    "test_rule_07_an_attempt_is_ended",
    "test_rule_07_an_attempt_is_ended_in_request_response",
    "test_rule_08_sends",
    "test_rule_10_an_attempt_ends_itself",
    "test_rule_10_request_response",
    "test_rule_10_what_wakes_a_handler",
    "test_rule_12_cancel_and_kill",
    "test_rule_19_awakeables",
    "test_rule_21_promises",
    "test_rule_23_a_cancel_during_a_run",
}


def expects(expected, in_typescript=None, only=None):
    """On either server, the probe must return exactly these observations.

    So must it with its twin's handlers, but for the observations that `in_typescript` replaces.
    `only` is "python" or "typescript", for a probe of what the other SDK lacks.
    """

    def decorate(probe):
        @pytest.mark.parametrize("runtime", _runtimes(probe.__name__, only), indirect=True)
        def test(runtime):
            wanted = expected
            if runtime.is_typescript:
                wanted = _in_typescripts_words(expected) | (in_typescript or {})
            observed = runtime.run(probe)
            differences = [
                f"{name}: expected {wanted.get(name)!r}, observed {observed.get(name)!r}"
                for name in wanted | observed
                if wanted.get(name, LEFT_OUT) != observed.get(name, LEFT_OUT)
            ]
            if differences:
                pytest.fail("\n".join(differences), pytrace=False)

        test.__name__ = probe.__name__
        return test

    return decorate


def _in_typescripts_words(expected):
    """Each SDK words the error of a cancel itself, and this one starts with a capital."""
    if expected == [409, "cancelled"]:
        return [409, "Cancelled"]
    if isinstance(expected, dict):
        return {name: _in_typescripts_words(each) for name, each in expected.items()}
    if isinstance(expected, list):
        return [_in_typescripts_words(each) for each in expected]
    return expected


def _runtimes(name, only):
    runtimes = []
    if only != "typescript":
        runtimes += ["simulated", pytest.param("real", marks=pytest.mark.peers)]
    if only != "python":
        runtimes.append(_twin("simulated-typescript", is_usual=name not in _SLOW_WHEN_SIMULATED))
        runtimes.append(_twin("real-typescript", is_usual=name in _USUAL_WHEN_REAL))
    return runtimes


def _twin(runtime, is_usual):
    is_wanted = is_usual or os.environ.get(_ALL)
    on_request = pytest.mark.skipif(not is_wanted, reason=f"set {_ALL}=1 to run it")
    return pytest.param(runtime, marks=[pytest.mark.peers, on_request])
