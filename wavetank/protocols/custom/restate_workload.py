"""A test of a Restate application."""

from wavetank.protocols.custom.restate_system import RestateUnderTest
from wavetank.protocols.custom.workload import Custom


class RestateTest(Custom):
    system: RestateUnderTest
