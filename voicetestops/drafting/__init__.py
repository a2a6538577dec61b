"""Drafts suites from transcripts and reports, and renders reports as pages for a customer."""

#: The `render_markdown` arguments for this package's templates.
TEMPLATE_PACKAGE = __name__
MAX_TEMPLATE_VALUE_LENGTH = 400
