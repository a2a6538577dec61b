"""Builds the request of one step of a mapping."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlencode

from aiohttp import CookieJar
from multidict import CIMultiDict
from pydantic_core import to_json
from yarl import URL

from voicetestops.agents.http_client.request import HttpRequest
from voicetestops.agents.http_endpoint import EndpointAgent, get_origin
from voicetestops.agents.mapping.model import Headers, HttpMapping, Step
from voicetestops.agents.request_templates import Renderer, RequestTemplates
from voicetestops.agents.text import TurnRequest
from voicetestops.core.conversation import JsonObject, format_metadata_value
from voicetestops.suite.source_map import Key
from voicetestops.suite.templates import Variables

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f]+")
#: An origin that no template is a part of.
_LITERAL_ORIGIN = re.compile(r"https?://[^/?#{]+(?=[/?#]|$)", re.IGNORECASE)
_URL_SYNTAX = "%/:?#[]@!$&'()*+,;="


class RequestBuilder:
    """The compiled templates of one step. Its methods raise SuiteError."""

    def __init__(
        self, name: str, mapping: HttpMapping, templates: RequestTemplates, agent: EndpointAgent
    ) -> None:
        step: Step = getattr(mapping, name)
        if step.form is not None and step.body is not None:
            raise templates.create_error((name, "form"), '"form" and "body" are both set', "Remove either.")
        self._name = name
        self._step = step
        self._templates = templates
        self._agent = agent
        self._render_url = templates.compile_url(step.url or "", (name, "url"))
        self._render_shared_headers = self._compile_headers(mapping.headers, ("headers",))
        self._render_headers = self._compile_headers(step.headers, (name, "headers"))
        self._render_body = templates.compile_data(step.body, (name, "body"))
        self._render_form = templates.compile_data(step.form, (name, "form"))
        self._allowed_origins = {agent.origin}
        if literal_origin := _LITERAL_ORIGIN.match(step.url or ""):
            self._allowed_origins.add(get_origin(self._resolve_url(literal_origin[0])))

    def build_request(
        self, turn: TurnRequest, saved_values: JsonObject, cookie_jar: CookieJar | None
    ) -> HttpRequest:
        """Returns the request. Cookies and the file's own headers go only to the origin of --endpoint."""
        variables = self._templates.build_variables(turn, saved_values)
        url = self._build_url(variables)
        headers = CIMultiDict[str]()
        body = None
        if self._step.form is not None:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            body = urlencode(_format_values(self._render_form(variables))).encode()
        elif self._step.body is not None:
            body = to_json(self._render_body(variables), fallback=lambda _: None)
        elif self._step.method == "POST" and "body" not in self._step.model_fields_set:
            body = to_json(turn.to_json_object() if self._name == "turn" else {})
        is_endpoint_origin = get_origin(url) == self._agent.origin
        values = _format_values(self._render_shared_headers(variables)) if is_endpoint_origin else []
        for name, value in values + _format_values(self._render_headers(variables)):
            # As with any file, a flag takes precedence.
            if not (is_endpoint_origin and name in self._agent.endpoint_headers):
                headers[name] = _CONTROL_CHARACTERS.sub(" ", value).strip()
        if cookie_jar and is_endpoint_origin and (cookies := cookie_jar.filter_cookies(url)):
            fixed_cookies = headers.get("Cookie") or self._agent.endpoint_headers.get("Cookie")
            pairs = [f"{name}={cookie.coded_value}" for name, cookie in cookies.items()]
            headers["Cookie"] = "; ".join(filter(None, [fixed_cookies, *pairs]))
        return HttpRequest(url, body, self._step.method, headers)

    def _compile_headers(self, headers: Headers, keys: Sequence[Key]) -> Renderer:
        for name in headers:
            if not _HEADER_NAME.fullmatch(name):
                cause = f'"{name}" is not a header name'
                raise self._templates.create_error((*keys, name), cause, "Use letters, digits and hyphens.")
        return self._templates.compile_data(headers, keys)

    def _build_url(self, variables: Variables) -> URL:
        if not self._step.url:
            return self._agent.url
        url = self._resolve_url(str(self._render_url(variables)))
        # Otherwise a response or a suite could choose the host that receives the step's headers and body.
        if get_origin(url) not in self._allowed_origins:
            raise self._templates.create_error(
                (self._name, "url"),
                f"a template makes the URL leave the origin of --endpoint, for {url.scheme}://{url.host}",
                "Write the other origin itself in the URL, or give it as --endpoint.",
            )
        return url

    def _resolve_url(self, reference: str) -> URL:
        try:
            url = self._agent.url.join(URL(quote(reference.strip(), safe=_URL_SYNTAX), encoded=True))
            get_origin(url)
        except ValueError:
            raise self._templates.create_error(
                (self._name, "url"), '"url" is not a valid URL', "Write a path, such as /api/chat."
            ) from None
        return url.with_user(None) if url.absolute else url


def _format_values(values: dict[str, Any]) -> list[tuple[str, str]]:
    return [(name, "" if value is None else format_metadata_value(value)) for name, value in values.items()]
