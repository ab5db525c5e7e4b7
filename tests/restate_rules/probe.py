"""Turning a probe into a test."""

import pytest


def expects(expected):
    """On either runtime, the probe must return exactly these observations."""

    def decorate(probe):
        def test(runtime):
            observed = runtime.run(probe)
            differences = [
                f"{name}: expected {expected.get(name)!r}, observed {observed.get(name)!r}"
                for name in expected | observed
                if expected.get(name, ...) != observed.get(name, ...)
            ]
            if differences:
                pytest.fail("\n".join(differences), pytrace=False)

        test.__name__ = probe.__name__
        return test

    return decorate
