import io
import zipfile

import docx
import pytest
from docx.oxml.ns import nsdecls
from docx.oxml.parser import parse_xml

from redraft.formats.documents import read_document
from redraft.formats.pages import Document
from tests.documents import saved


def tag(name, value):
    return f'<w:{name} w:val="{value}"/>'


def level(depth, template, kind="decimal", more="", start=1):
    settings = tag("start", start) + tag("numFmt", kind) + tag("lvlText", template)
    return f'<w:lvl w:ilvl="{depth}">{settings}{more}</w:lvl>'


def definition(*inside, name=1):
    return f'<w:abstractNum w:abstractNumId="{name}">{"".join(inside)}</w:abstractNum>' + instance(name, of=name)


def instance(name, more="", of=1):
    return f'<w:num w:numId="{name}">{tag("abstractNumId", of)}{more}</w:num>'


def item(depth=0, of=1, mark="", text="x"):
    place = f"<w:numPr>{tag('ilvl', depth)}{tag('numId', of)}</w:numPr>"
    return f"<w:p><w:pPr>{place}<w:rPr>{mark}</w:rPr></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"


def styled(name):
    return f"<w:p><w:pPr>{tag('pStyle', name)}</w:pPr><w:r><w:t>x</w:t></w:r></w:p>"


def lines(numbering, *paragraphs, styles=""):
    document = docx.Document()
    for root, inside in [
        (document.part.numbering_part.element, numbering),
        (document.element.body, "".join(paragraphs)),
        (document.styles.element, styles),
    ]:
        root[:] = parse_xml(f"<all {nsdecls('w')}>{inside}</all>")[:]
    return read_document(Document("a.docx", saved(document.save))).text.split("\n")


CLAUSES = definition(level(0, "%1."), level(1, "%1.%2"), level(2, "(%3)", "lowerLetter"))


def test_inner_levels_start_again_under_each_outer_one():
    found = lines(CLAUSES, *map(item, [0, 1, 2, 2, 1, 2, 0, 1]))
    assert found == ["1. x", "1.1 x", "(a) x", "(b) x", "1.2 x", "(a) x", "2. x", "2.1 x"]


@pytest.mark.parametrize(
    ("kind", "start", "line"),
    [
        ("upperRoman", 1949, "MCMXLIX. x"),
        ("lowerRoman", 4, "iv. x"),
        ("upperLetter", 28, "BB. x"),
        ("decimalZero", 7, "07. x"),
        ("bullet", 1, "x"),
        ("japaneseCounting", 1, "x"),
        ("upperRoman", 2**31, "x"),
    ],
)
def test_a_number_is_shown_in_its_format_or_not_at_all(kind, start, line):
    assert lines(definition(level(0, "%1.", kind, start=start)), item()) == [line]


def test_a_legal_level_shows_digits_and_one_may_never_start_again():
    sections = level(1, "Section %1.%2", "decimalZero", "<w:isLgl/>" + tag("lvlRestart", 0))
    found = lines(definition(level(0, "Article %1", "upperRoman"), sections), *map(item, [0, 1, 0, 1]))
    assert found == ["Article I x", "Section 1.01 x", "Article II x", "Section 2.02 x"]


def test_lists_of_one_definition_count_on_unless_told_to_start_again():
    again = instance(3, f'<w:lvlOverride w:ilvl="0">{tag("startOverride", 10)}</w:lvlOverride>')
    found = lines(CLAUSES + instance(2) + again, *(item(of=name) for name in (1, 2, 3, 3, 0, 99)))
    assert found == ["1. x", "2. x", "10. x", "11. x", "x", "x"]


def test_a_style_numbers_its_paragraphs_and_those_of_styles_based_on_it():
    numbering = definition(tag("numStyleLink", "Outline")) + definition(
        tag("styleLink", "Outline"), level(0, "%1"), level(1, "%1.%2", more=tag("pStyle", "Sub")), name=2
    )
    styles = f'<w:style w:styleId="Top"><w:pPr><w:numPr>{tag("numId", 1)}</w:numPr></w:pPr></w:style>' + "".join(
        f'<w:style w:styleId="{name}">{tag("basedOn", base)}</w:style>'
        for name, base in [("Sub", "Top"), ("Own", "Sub"), ("Loop", "Loop")]
    )
    assert lines(numbering, *map(styled, ["Top", "Sub", "Own", "Loop"]), styles=styles) == [
        "1 x",
        "1.1 x",
        "1.2 x",
        "x",
    ]


def test_a_deleted_item_and_a_text_boxs_copy_take_no_number_and_a_hidden_item_does():
    box = f"<AlternateContent><Choice>{item()}</Choice><Fallback>{item()}</Fallback></AlternateContent>"
    found = lines(CLAUSES, item(mark="<w:del/>", text=""), box, item(mark="<w:vanish/>", text=""), item())
    assert found == ["1. x", "3. x"]


def test_a_number_does_not_join_the_one_that_follows_it():
    assert lines(definition(level(0, "%1")), item(text="250 units")) == ["1\t250 units"]


@pytest.mark.parametrize("is_there", [False, True])
def test_a_document_whose_rules_are_missing_or_empty_is_read_without_numbers(is_there):
    document, content = docx.Document(), io.BytesIO()
    document.add_paragraph("x", "List Number")
    with zipfile.ZipFile(io.BytesIO(saved(document.save))) as whole, zipfile.ZipFile(content, "w") as damaged:
        for name in whole.namelist():
            if name != "word/numbering.xml":
                damaged.writestr(name, whole.read(name))
            elif is_there:
                damaged.writestr(name, "")
    assert read_document(Document("a.docx", content.getvalue())).text == "x"


@pytest.mark.parametrize("offset", [0, 200], ids=["header", "data"])
def test_a_document_whose_rules_cannot_be_unpacked_is_read_without_numbers(offset):
    (document := docx.Document()).add_paragraph("x", "List Number")
    content = bytearray(saved(document.save))
    with zipfile.ZipFile(io.BytesIO(content)) as whole:
        content[whole.getinfo("word/numbering.xml").header_offset + offset] ^= 0xFF
    assert read_document(Document("a.docx", bytes(content))).text == "x"


def test_an_item_that_begins_with_an_empty_run_has_its_number():
    assert lines(CLAUSES, item(text="</w:t></w:r><w:r><w:t>x")) == ["1. x"]


def test_an_item_with_no_text_shows_its_number_only_in_a_table():
    row = f"<w:tbl><w:tr><w:tc>{item(text='')}</w:tc><w:tc>{item(of=0)}</w:tc></w:tr></w:tbl>"
    assert lines(CLAUSES, item(text=""), row) == ["| 2. | x |"]
