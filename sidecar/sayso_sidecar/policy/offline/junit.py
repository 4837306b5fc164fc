"""Results of policy tests as JUnit XML, which CI systems show."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sayso_sidecar.policy.offline.cases import Suite
from sayso_sidecar.text import visible


def junit(suites: list[Suite]) -> bytes:
    root = Element("testsuites")
    for suite in suites:
        source = visible(suite.source)  # XML cannot hold control characters, even escaped
        failed = sum(bool(outcome.failures) for outcome in suite.outcomes)
        counts = {"tests": str(len(suite.outcomes)), "failures": str(failed), "errors": "0"}
        group = SubElement(root, "testsuite", counts, name=source)
        for outcome in suite.outcomes:
            place = {"classname": source, "file": source, "line": str(outcome.line)}
            case = SubElement(group, "testcase", place, name=visible(outcome.name))
            if failures := [visible(failure) for failure in outcome.failures]:
                SubElement(case, "failure", message=failures[0]).text = "\n".join(failures)
    indent(root)
    written: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return written + b"\n"
