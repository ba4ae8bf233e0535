"""`junit.xml`: a suite for each backend, and a test for each operator."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from difftest.core.case import PROGRAMS
from difftest.core.text.printable import printable
from difftest.report import overview
from difftest.report.overview import Report, Row

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    root = Element("testsuites", name="difftest", time=str(report["seconds"]))
    suites = {row["name"]: SubElement(root, "testsuite", name=row["name"]) for row in report["backends"]}
    faults: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for row in overview.new(report):
        op = PROGRAMS if len(row["ops"]) > 1 else row["ops"][0]
        faults.setdefault((op, row["backend"]), []).append((row["message"], _details(row)))
    for row in report["no_longer_judged"]:
        message = f"{row['dtype']} is no longer judged: {row['why']}"
        faults.setdefault((row["op"], row["backend"]), []).append((message, message))
    cells = overview.cells(report) | {(PROGRAMS, row["backend"]): row for row in report["programs"]}
    for op, backend in sorted({*cells, *faults}):
        test = SubElement(suites[backend], "testcase", classname=backend, name=op)
        if found := faults.get((op, backend)):
            SubElement(test, "failure", message=found[0][0]).text = "\n\n".join(text for _, text in found)
        elif not overview.judged(cells[op, backend]):
            SubElement(test, "skipped", message=overview.why_not_judged(cells[op, backend]))
    if doubts := overview.doubts(report):
        suite = SubElement(root, "testsuite", name="campaign")
        test = SubElement(suite, "testcase", classname="campaign", name="complete")
        SubElement(test, "error", message=" ".join(doubts)).text = "\n".join(report["problems"])
    for group in (root, *root):
        for key, tag in _COUNTED.items():
            group.set(key, str(len(group.findall(f".//{tag}"))))
    ElementTree.indent(root)
    text = printable(ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _details(row: Row) -> str:
    facts = {"triggers": row["triggers"], "blame": row["blame"], "reproducer": row["reproducer"]}
    lines = [
        row["title"],
        f"{row['id']} ({row['kind']}, rank {row['rank']})",
        *row["call"],
        *row["inputs"],
        row["message"],
    ]
    lines += row.get("details", "").splitlines()
    return "\n".join([*lines, *(f"{name}: {fact}" for name, fact in facts.items() if fact)])
