from tests.testing.conftest import failure_of, results

__all__ = ["failure_of", "results"]
