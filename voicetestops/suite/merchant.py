"""The model of a merchant: the business on whose behalf the agent answers."""

from typing import Annotated, Literal

from pydantic import Field

from voicetestops.checks.base import SuiteModel
from voicetestops.core.conversation import Industry, NonBlankText


class Package(SuiteModel):
    """A product or service that the business sells."""

    name: NonBlankText = Field(description="The name of the product or service.")
    price_range: NonBlankText = Field(alias="priceRange", description="The price or price range, as text.")
    includes: NonBlankText = Field(description="What the price includes.")
    best_for: NonBlankText = Field(alias="bestFor", description="The customers or needs that it suits.")


class Faq(SuiteModel):
    """A frequently asked question."""

    question: NonBlankText = Field(description="The customer's question.")
    answer: NonBlankText = Field(description="The business's answer.")


class BookingRules(SuiteModel):
    """The business's requirements for a booking."""

    requires_manual_confirm: bool = Field(
        alias="requiresManualConfirm", description="Whether a person must confirm each booking."
    )
    required_fields: list[Literal["name", "phone", "preferredTime", "need", "budget", "location"]] = Field(
        alias="requiredFields", min_length=2, description="The customer details that a booking requires."
    )


class Merchant(SuiteModel):
    """The business on whose behalf the agent answers."""

    name: NonBlankText = Field(description="The name of the business.")
    slug: Annotated[str, Field(pattern=r"^[a-z0-9-]+$", examples=["harbour-dental"])] = Field(
        description="A short identifier for the business."
    )
    industry: Industry = Field(description="The kind of business.")
    address: NonBlankText = Field(description="The street address.")
    service_area: NonBlankText = Field(alias="serviceArea", description="The area that the business serves.")
    business_hours: NonBlankText = Field(alias="businessHours", description="The opening hours, as text.")
    contact_phone: str = Field(alias="contactPhone", min_length=6, description="The business's phone number.")
    # This URL is a credential for posting to the merchant's chat, so it is excluded from every output.
    feishu_webhook_url: NonBlankText | None = Field(
        None,
        alias="feishuWebhookUrl",
        exclude=True,
        repr=False,
        description="Accepted but ignored. It is never sent to the agent or written to a report.",
    )
    packages: list[Package] = Field(min_length=1, description="The products or services on offer.")
    faqs: list[Faq] = Field(default_factory=list, description="Frequently asked questions.")
    booking_rules: BookingRules = Field(alias="bookingRules", description="The requirements for a booking.")
