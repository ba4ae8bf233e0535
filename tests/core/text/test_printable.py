"""A user's text is made harmless and stays readable."""

import sys
import unicodedata
from xml.etree import ElementTree

from difftest.core.text.printable import excerpt, printable, printable_line


def test_every_character_can_be_stored_and_none_steers_a_terminal():
    text = printable("".join(map(chr, range(sys.maxunicode // 16))))
    assert {letter for letter in text if unicodedata.category(letter) in ("Cc", "Cs")} == {"\t", "\n"}
    element = ElementTree.Element("text")
    element.text = text
    assert ElementTree.fromstring(ElementTree.tostring(element, "unicode").encode()).text == text
    assert printable(text) == text


def test_what_is_harmless_is_kept():
    assert printable("größe\t\x1b[1;31m误差\x1b[0m\r\n\x1b[2J\udc80") == "größe\t误差\n\\x1b[2J\\udc80"


def test_a_line_cannot_leave_its_comment():
    assert len(printable_line("a\nb\rc\x0cd\x85e\u2028f").splitlines()) == 1


def test_an_excerpt_keeps_both_ends():
    lines = excerpt("\n".join(map(str, range(1000))) + "x" * 1000, 8, width=5)
    assert lines == ["0", "1", "... 993 more lines ...", "995", "996", "997", "998", "999xx..."]
    assert excerpt("", 8) == []
