"""The client of an OpenAI-compatible chat completions API, for the LLM judge and the LLM caller."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import httpx
from pydantic import SecretStr

from voicetestops.core.conversation import JsonObject
from voicetestops.core.errors import ConfigurationError, ServiceError
from voicetestops.utils.chat_messages import build_completions_path
from voicetestops.utils.http_client import RetryPolicy, create_async_client, send_with_retries_async
from voicetestops.utils.urls import get_container_hint, strip_credentials

logger = logging.getLogger(__name__)

_MAX_EXCERPT_LENGTH = 300
_RETRY_POLICY = RetryPolicy(max_attempts=4, initial_delay_s=1)
_UNSUPPORTED_PARAMETER_STATUSES = (400, 422)
_OPTIONAL_PARAMETERS = frozenset({"temperature", "response_format"})
#: The sets of parameters to omit, in order of preference. The JSON schema matters more than the temperature.
_OMISSIONS: tuple[frozenset[str], ...] = (
    frozenset(),
    frozenset({"temperature"}),
    frozenset({"response_format"}),
    _OPTIONAL_PARAMETERS,
)
_AUTHENTICATION_STATUSES = (401, 403)


@dataclass(frozen=True, kw_only=True)
class ChatService:
    """A model's address and limits, and the names by which error messages refer to it."""

    name: str
    #: The first word of its flags and variables: "judge" for --judge-url.
    option_prefix: str
    #: What the model returns, such as "verdict".
    output_name: str
    #: The server's origin, its API's base URL, or the full URL of the route.
    url: str
    model: str
    api_key: SecretStr | None
    #: Covers all retries of one request.
    timeout_ms: int
    max_concurrent_requests: int | None = None


class ChatClient:
    """Requests completions, with retries. The owner must call `aclose`."""

    def __init__(self, service: ChatService, redact_text: Callable[[str], str]) -> None:
        """`redact_text` is applied to every error message. Raises ConfigurationError for an invalid URL."""
        self._service = service
        self._redact_text = redact_text
        self._flag_prefix = f"--{service.option_prefix}"
        self._variable_prefix = f"VOICE_TESTOPS_{service.option_prefix.upper()}"
        self._url = self._build_completions_url()
        limit = service.max_concurrent_requests
        self._semaphore = asyncio.Semaphore(limit) if limit else nullcontext()
        self._omitted_parameters: frozenset[str] = frozenset()
        token = service.api_key.get_secret_value() if service.api_key else None
        self._client = create_async_client(str(self._url), token=token)

    @property
    def public_url(self) -> str:
        """The URL of the route, without credentials."""
        return strip_credentials(str(self._url))

    async def aclose(self) -> None:
        """Closes the HTTP client."""
        await self._client.aclose()

    async def request_completion(
        self, messages: Sequence[JsonObject], response_format: JsonObject, temperature: float = 0
    ) -> str:
        """Returns the text of the first choice. Raises ServiceError if the response has no such choice."""
        service = self._service
        parameters = {
            "model": service.model,
            "messages": messages,
            "temperature": temperature,
            "response_format": response_format,
        }
        try:
            async with self._semaphore, asyncio.timeout(service.timeout_ms / 1000):
                response = await send_with_retries_async(
                    lambda: self._post_parameters(parameters), self._get_retry_delay
                )
        except TimeoutError:
            raise self._create_error(
                f"returned no {service.output_name} within {service.timeout_ms} ms. "
                f"Raise {self._variable_prefix}_TIMEOUT_MS."
            ) from None
        except httpx.HTTPError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise self._create_error(
                f"cannot be reached: {cause}. Check {self._flag_prefix}-url."
                f"{get_container_hint(str(self._url))}"
            ) from error
        if not response.is_success:
            raise self._create_status_error(response)
        content = _get_message_content(response)
        if content is None:
            raise self.create_output_error(response.text)
        return content

    def format_excerpt(self, text: str) -> str:
        """Returns the start of `text` on one line, without secrets."""
        return " ".join(self._redact_text(text).split())[:_MAX_EXCERPT_LENGTH]

    def create_output_error(self, output: str) -> ServiceError:
        """Returns the error for an `output` that cannot be used."""
        return self._create_error(
            f'returned no {self._service.output_name}: "{self.format_excerpt(output)}". '
            f"Check {self._flag_prefix}-url, or try a stronger {self._flag_prefix}-model."
        )

    def _build_completions_url(self) -> httpx.URL:
        try:
            url = httpx.URL(self._service.url)
        except httpx.InvalidURL as error:
            raise ConfigurationError(
                f"{self._flag_prefix}-url should look like http://127.0.0.1:8080/v1."
            ) from error
        return url.copy_with(path=build_completions_path(url.path))

    async def _post_parameters(self, parameters: JsonObject) -> httpx.Response:
        """Posts `parameters`, and again without each optional one that the server rejects."""
        rejected_names = self._omitted_parameters
        for omitted_names in _OMISSIONS:
            if not rejected_names <= omitted_names:
                continue
            body = {name: value for name, value in parameters.items() if name not in omitted_names}
            response = await self._client.post(self._url, json=body)
            if response.status_code not in _UNSUPPORTED_PARAMETER_STATUSES:
                break
            logger.debug("The model returned HTTP %d without %s", response.status_code, sorted(omitted_names))
            # An error that names both may only be quoting the request.
            named_parameters = {name for name in _OPTIONAL_PARAMETERS if name in response.text}
            if len(named_parameters) == 1:
                rejected_names |= named_parameters
        # Only a success proves that the parameters were the cause, and not a prompt that is too long.
        if response.is_success:
            self._omitted_parameters = omitted_names
        return response

    def _get_retry_delay(self, response: httpx.Response, attempt: int) -> float | None:
        delay_s = _RETRY_POLICY.get_response_delay(response, attempt)
        if delay_s is not None and delay_s * 1000 >= self._service.timeout_ms:
            return None  # The status is more informative than the timeout that would follow.
        return delay_s

    def _create_status_error(self, response: httpx.Response) -> ServiceError:
        description = f"returned HTTP {response.status_code}"
        if response.status_code in _AUTHENTICATION_STATUSES:
            # The body is omitted, since it may quote part of the key, which the redactor would not match.
            return self._create_error(f"{description}. Check {self._variable_prefix}_API_KEY.")
        if excerpt := self.format_excerpt(response.text):
            description += f": {excerpt}"
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            return self._create_error(f"{description}. Raise the key's rate limit, or lower --concurrency.")
        flag_prefix = self._flag_prefix
        return self._create_error(f"{description}. Check {flag_prefix}-url and {flag_prefix}-model.")

    def _create_error(self, description: str) -> ServiceError:
        return ServiceError(self._redact_text(f"The {self._service.name} at {self.public_url} {description}"))


def _get_message_content(response: httpx.Response) -> str | None:
    """Returns the text of the first choice, or None if the body has another structure."""
    try:
        content = response.json()["choices"][0]["message"]["content"]
    except ValueError, LookupError, TypeError, RecursionError:
        return None
    return content if isinstance(content, str) else None
