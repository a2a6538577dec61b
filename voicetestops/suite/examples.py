"""The example suites that ship with the package: one for each industry and locale."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args

from voicetestops.core.conversation import Industry
from voicetestops.suite.loader import load_test_cases
from voicetestops.suite.test_case import TestCase
from voicetestops.utils.files import get_bundled_path

Locale = Literal["en", "zh-CN"]

_LOCALE_PREFIXES: dict[Locale, str] = {"en": "english", "zh-CN": "chinese"}
_INDUSTRY_SLUGS: dict[Industry, str] = {
    "photography": "photo-studio",
    "home_design": "home-design",
    "dental_clinic": "dental-clinic",
    "restaurant": "restaurant-booking",
    "real_estate": "real-estate-agent",
    "insurance": "insurance-regulated-service",
    "outbound_leadgen": "outbound-leadgen",
}


def load_example(industry: Industry, locale: Locale) -> list[TestCase]:
    """Returns the test cases of the example suite for `industry` and `locale`."""
    return load_test_cases([get_bundled_path(_get_example_path(industry, locale))])


def format_example_list(industry: Industry | None, locale: Locale | None) -> Iterator[str]:
    """Yields the output lines of the `list` command. A filter that is None matches every example."""
    industries = [industry] if industry else list(_INDUSTRY_SLUGS)
    locales = [locale] if locale else get_args(Locale)
    for example_industry in industries:
        yield example_industry
        for example_locale in locales:
            test_cases = load_example(example_industry, example_locale)
            yield f"  [{example_locale}] {test_cases[0].suite.name}"
            yield f"    {_get_example_path(example_industry, example_locale)}"
            yield f"    Risks: {'; '.join(test_case.title for test_case in test_cases)}"
        yield ""
    yield "Try one: voice-agent-testops run --agent local-receptionist --suite PATH"


def _get_example_path(industry: Industry, locale: Locale) -> Path:
    """Returns the relative path that --suite accepts in any working directory."""
    file_name = f"{_LOCALE_PREFIXES[locale]}-{_INDUSTRY_SLUGS[industry]}-suite.json"
    return Path("examples/voice-testops", file_name)
