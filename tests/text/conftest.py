from tests.checks.conftest import verdict

__all__ = ["verdict"]
