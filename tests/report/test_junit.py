"""`junit.xml`."""

from xml.etree import ElementTree

from difftest.report import junit


def results(report):
    root = ElementTree.fromstring(junit.render(report).encode())
    return {test.get("name"): [(child.tag, child.get("message")) for child in test] for test in root.iter("testcase")}


def test_a_new_finding_fails_its_operator_and_an_unjudged_operator_is_skipped(report):
    assert results(report()) == {
        "aten.abs.default": [],
        "aten.cos.default": [("failure", "<img src=x> a|b `tick`")],
        "aten.neg.default": [],
        "aten.sin.default": [("skipped", "unsupported: no kernel")],
        "aten.tan.default": [("skipped", "not reached")],
    }


def test_an_operator_that_is_no_longer_judged_fails(summary, report):
    summary.no_longer_judged = [{"op": "aten.sin.default", "backend": "compiled", "dtype": "int8", "why": "refused"}]
    assert results(report())["aten.sin.default"] == [("failure", "int8 is no longer judged: refused")]


def test_an_incomplete_campaign_is_an_error_even_if_its_reason_is_not_valid_xml(summary, report):
    summary.stopped = "signal \x00"
    assert results(report())["complete"] == [("error", "Stopped early: signal \\x00.")]
