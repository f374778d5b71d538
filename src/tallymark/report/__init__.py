"""Results as a report: for a terminal, as JSON, or as one self-contained HTML page."""

from tallymark.report.page import html_report

__all__ = ["html_report"]
