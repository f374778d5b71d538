"""Checked requirements in the form that CI servers show."""

from collections.abc import Sequence

from tallymark.render.tables import printable
from tallymark.report.results import Check


def junit_xml(checks: Sequence[Check]) -> str:
    """The checks as a JUnit test suite."""
    from xml.etree import ElementTree

    failures = sum(not check.passed for check in checks)
    suites = ElementTree.Element("testsuites")
    counts = {"tests": str(len(checks)), "failures": str(failures), "errors": "0"}
    suite = ElementTree.SubElement(suites, "testsuite", counts, name="tallymark")
    for check in checks:
        names = {"classname": printable(check.subject), "name": printable(check.rule)}
        case = ElementTree.SubElement(suite, "testcase", names)
        if not check.passed:
            ElementTree.SubElement(case, "failure", message=printable(check.detail))
    return ElementTree.tostring(suites, "unicode", xml_declaration=False) + "\n"
