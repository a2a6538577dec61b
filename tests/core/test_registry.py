"""The registry behind every extension point."""

import math

import pytest

from voicetestops.core.errors import ConfigurationError
from voicetestops.core.registry import Registry


@pytest.fixture
def registry():
    registry = Registry("function")
    registry.register_lazy("sqrt", "math:sqrt")
    registry.register("floor", math.floor)
    return registry


def test_entries_are_listed_in_registration_order(registry):
    assert registry.resolve("sqrt") is math.sqrt
    assert list(registry.items()) == [("sqrt", math.sqrt), ("floor", math.floor)]


def test_lazy_entry_is_imported_only_on_lookup(registry):
    registry.register_lazy("missing", "no_such_module:entry")
    assert "missing" in registry
    assert list(registry) == ["sqrt", "floor", "missing"]
    with pytest.raises(ModuleNotFoundError):
        registry.resolve("missing")


@pytest.mark.parametrize("name", ["sqrt", "floor"])
def test_duplicate_name_is_rejected_and_keeps_the_first_entry(registry, name):
    expected_message = f'The function "{name}" is already registered'
    with pytest.raises(ConfigurationError, match=expected_message):
        registry.register(name, math.ceil)
    with pytest.raises(ConfigurationError, match=expected_message):
        registry.register_lazy(name, "math:ceil")
    assert dict(registry) == {"sqrt": math.sqrt, "floor": math.floor}


def test_unknown_name_is_reported_with_a_suggestion(registry):
    assert registry.get("flor") is None
    with pytest.raises(ConfigurationError) as error:
        registry.resolve("flor")
    assert error.value.message == 'Unknown function "flor". Did you mean "floor"?'
