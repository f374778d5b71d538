"""Checked requirements in the form that CI servers show."""

from collections.abc import Sequence
from xml.etree import ElementTree

from tallymark.errors import printable
from tallymark.pipeline.schema import Check, RowCounts


def junit_xml(checks: Sequence[Check], rows: RowCounts | None) -> str:
    """The checks as a JUnit test suite."""
    failures = sum(not check.passed for check in checks)
    suites = ElementTree.Element("testsuites")
    counts = {"tests": str(len(checks)), "failures": str(failures), "errors": "0"}
    suite = ElementTree.SubElement(suites, "testsuite", counts, name="tallymark")
    for check in checks:
        names = {"classname": printable(check.subject), "name": printable(check.rule)}
        case = ElementTree.SubElement(suite, "testcase", names)
        if not check.passed:
            failure = ElementTree.SubElement(case, "failure", message=printable(check.detail))
            failure.text = printable(f"{check.rule} failed for {check.subject}: {check.detail}")
        # This goes on each case, since CI servers show no output of a suite.
        if rows and (rows.dropped or rows.ignored):
            ElementTree.SubElement(case, "system-out").text = str(rows)
    return ElementTree.tostring(suites, "unicode", xml_declaration=False) + "\n"
