"""What a document says by its styling and structure, and not by its characters."""

import io
from base64 import b64encode
from email.message import EmailMessage
from zipfile import ZipFile

import docx
import pypdfium2
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml.ns import nsdecls
from docx.oxml.parser import parse_xml
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfdoc import PDFDictionary, PDFObjectReference
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate

from redraft.formats.documents import read_document
from redraft.formats.pages import Document, Unreadable
from tests import documents
from tests.documents import saved
from tests.verdicts import verdict


def text_of(name, content):
    return "".join(read_document(Document(name, content)).page_texts)


def drawn(draw):
    def save(file):
        draw(canvas := Canvas(file, pagesize=(600, 800)))
        canvas.save()

    return saved(save)


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def word(inside):
    document = docx.Document()
    document.element.body.insert(0, parse_xml(f"<w:p {nsdecls('w', 'm')}>{inside}</w:p>"))
    return saved(document.save)


RAISED = '<w:vertAlign w:val="superscript"/>'
WITH_SUPERSCRIPTS = "Staff 250<sup>1</sup>, limit 10<sup>-5</sup>, due 14<sup>th</sup> March 2026"


@pytest.mark.parametrize("name", ["a.html", "a.docx", "a.pdf"])
def test_a_raised_digit_is_no_part_of_the_number_before_it(name):
    parts = WITH_SUPERSCRIPTS.replace("/", "").split("<sup>")
    content = {
        "a.html": WITH_SUPERSCRIPTS.encode(),
        "a.docx": word("".join(run(part, RAISED * (at % 2)) for at, part in enumerate(parts))),
        "a.pdf": saved(lambda file: SimpleDocTemplate(file).build([Paragraph(WITH_SUPERSCRIPTS)])),
    }[name]
    text = text_of(name, content)
    # PDFium adds a space where the baseline moves.
    assert text.replace(" ,", ",") == "Staff 250¹, limit 10⁻⁵, due 14th March 2026"
    answer = '{"staff": 250, "limit": 0.00001, "due": "2026-03-14", "wrong": 2501}'
    found = verdict({"type": "grounded"}, answer, sources={"doc": {"text": text}})
    assert [finding.where for finding in found.findings] == ["wrong"]


def test_a_digit_is_raised_by_its_baseline_and_not_by_its_box():
    def draw(canvas):
        (line := canvas.beginText(50, 700)).setFont("Helvetica", 20)
        line.textOut("(")
        line.setFont("Helvetica", 8)
        line.setRise(2.8)
        line.textOut("70")
        canvas.drawText(line)

    assert text_of("a.pdf", drawn(draw)) == "(70"


def side_by_side(*columns):
    """Each is its left edge and its lines, in which | stands for a wide gap."""

    def draw(canvas):
        for left, lines in columns:
            for number, line in enumerate(lines):
                for at, piece in enumerate(line.split("|")):
                    canvas.drawString(left + 50 * at, 700 - 14 * number, piece)

    return " ".join(text_of("a.pdf", drawn(draw)).split())


def test_justified_columns_are_read_in_turn_and_a_table_of_long_cells_by_rows():
    left, right = (
        [f"the {side} side goes on and on in its words"] * 7 + ["so|it|goes|on"] * 2 for side in ("one", "far")
    )
    assert side_by_side((30, left), (280, right)) == " ".join(left + right).replace("|", " ")
    risks, cures = left[:7] + ["Fire"] * 5, right[:7] + ["Water"] * 5
    assert side_by_side((30, risks), (280, cures)).endswith(" Fire Water" * 5)
    items = left[:7] + ["A0|x 1"] * 4, right[:7] + ["B0|x 2"] * 4
    assert side_by_side((30, items[0]), (280, items[1])).startswith(f"{left[0]} {right[0]}")
    cells = left[0], right[0], "12.50"
    assert side_by_side(*zip((30, 280, 530), ([cell] * 7 for cell in cells), strict=True)) == " ".join(cells * 7)


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        (run("50 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"), "50 μg"),
        (run("50 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("g"), "50 μg"),
        ('<w:r><w:sym w:font="Symbol" w:char="F02D"/></w:r>' + run("20"), "\u221220"),
        (run("1") + '<w:r><w:sym w:font="Wingdings" w:char="F0E0"/></w:r>' + run("2"), "1\ufffd2"),
        (f"<w:r><w:ruby><w:rt>{run('やま')}</w:rt><w:rubyBase>{run('山')}</w:rubyBase></w:ruby></w:r>", "山"),
        (f"<m:rad><m:deg>{run('3')}</m:deg><m:e>{run('27')}</m:e></m:rad>", "√³27"),
        (
            '<w:r><AlternateContent><Choice><symEx char="274C"/></Choice><Fallback><w:t>❌</w:t></Fallback>'
            "</AlternateContent></w:r>",
            "❌",
        ),
        (f"<AlternateContent><Choice>{run('Box')}</Choice><Fallback>{run('Box')}</Fallback></AlternateContent>", "Box"),
        (run("900", "<w:vanish/>") + run("950", '<w:vanish w:val="0"/>'), "950"),
        (run("$") + run("5", "<w:strike/>") + run("0", "<w:strike/>") + run("40"), "$50 40"),
        (run("1") + "<m:f><m:num><m:r><m:t>3</m:t></m:r></m:num><m:den><m:r><m:t>4</m:t></m:r></m:den></m:f>", "1 3/4"),
        (
            '<w:r><w:fldChar><w:ffData><w:ddList><w:result w:val="1"/><w:listEntry w:val="France"/>'
            '<w:listEntry w:val="Spain"/></w:ddList></w:ffData></w:fldChar></w:r>',
            "Spain",
        ),
        ('<w:checkBox><w:default w:val="0"/></w:checkBox><w:checkBox><w:checked/></w:checkBox>', "[ ][x]"),
        (
            f'<w:tr><w:trPr><w:gridBefore w:val="1"/></w:trPr><w:tc>{run("10")}</w:tc><w:tc>{run("12")}</w:tc></w:tr>',
            "|  | 10 | 12 |",
        ),
    ],
)
def test_a_word_document_reads_as_it_is_shown(inside, text):
    assert text_of("a.docx", word(inside)) == text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("Plan: <select><option>Basic<option selected>Premium</select>", "Plan: Premium"),
        ("<select><option>S<option>M</select>", "S\nM"),
        ("<input type=radio> Yes <input type=RADIO checked> No", "[ ] Yes [x] No"),
        ("<table><tr><td rowspan=2>a<td>b<tr><td><p>c<p>d</table>", "| a | b |\nc\nd"),
        ("<b style='display:block'>2</b>15.00", "2\n15.00"),
        ("<p style='display: flex'><span>2</span><span>15.00</span>", "2 15.00"),
        ("<p style='display: flex'><b>1</b><b>,219</b><b>.</b><b>99</b><b>2</b><b>things</b>", "1,219.99 2 things"),
        ("<p style='display: flex'>$19<sup>.99</sup> by 14<sup>th</sup> March", "$19.99 by 14th March"),
        ("<p style='display: flex; justify-content: space-between'><b>Bags x 2</b><b>.50</b>", "Bags x 2 .50"),
        ("<p style='display: flex; gap: 1rem'><b>12</b><b>.345</b>", "12 .345"),
        ("<p style='display: grid'><b>Lot 7</b><b>.22 LR</b>", "Lot 7 .22 LR"),
        ("<p style='display: flex'><b>1</b><b>.</b><b>12 eggs</b>", "1 . 12 eggs"),
        ("<p style='display: flex'><b>19</b><b>.</b><b>99 USD</b><b>4</b><b>.</b><b>5%</b>", "19.99 USD 4.5%"),
        ("<div style='display: flex'><div>$</div><div>19.</div><div>99</div><div>/mo</div>", "$19.99/mo"),
        ("Rebate<b style='display: inline-flex; gap: 2px'><b>-</b><b>5.00</b></b>", "Rebate -5.00"),
        ("<p style='display: flex'><b>Pay</b><b>-</b><b>5.00</b><b>1.</b><b>12</b>", "Pay - 5.00 1. 12"),
        ("<p style='display: flex'>Was <b>1</b><b>,</b>219</p>$<b style='display: flex'>5</b>.99", "Was 1,219\n$5.99"),
        ("<math><mn>1</mn><mfrac><mn>3</mn><mrow><mi>a</mi><mo>+</mo><mn>4</mn></mrow></mfrac></math>", "1 3/(a+4)"),
        ("<i hidden><math><msup><mn>10</mn><mn>3</mn></msup><annotation>10^3</annotation></math></i>", "10³"),
        ("<math><msqrt><msub><mi>x</mi><mn>1</mn></msub></msqrt><mfrac></mfrac></math>", "√x₁ /"),
        ("<math><msub><mi>H</mi><mn>2</mn></msub><mi>O</mi></math>", "H₂O"),
        ("<p style='display: flex; gap: 8px'><b>$</b><b>19</b><b>.99</b>", "$19.99"),
        ("Solve it.<p hidden>It is <math><mn>4</mn></math>", "Solve it."),
        ("<ol start=4><li><p>Pay<ol type=a><li>now</ol><li hidden>x<li value=9>Go", "4. Pay\na. now\n9. Go"),
        ("<ol reversed><li>B<li>A</ol><ol class=menu><li>Home</ol><nav><ol><li>Shop", "2. B\n1. A\nHome\nShop"),
        ("12<img src=arrow.png>15", "12 15"),
        ("<table><tr><th>Qty<th>Price<tr><td hidden>9<td>1<td>2</table>", "| Qty | Price |\n| 1 | 2 |"),
        ("At <input type=time value=10:30><input type=hidden value=7><input type=password value=x>", "At 10:30"),
        ("<del>$50</del><ins>$40</ins>", "$50 $40"),
        ("Widget<sup>TM</sup> $19<sup>.99</sup>", "Widget TM $19.99"),
        ("<table><tr><td>a<td>b</td><form><td>c</td></form></table>", "| a | b | c |"),
        (
            "<table><tr><td rowspan=3>a<td colspan=2>b<td rowspan=2>c<tr><td>d<td>e<tr><td>f<td>g<td>h</table>",
            "| a | b | | c |\n| | d | e | |\n| | f | g | h |",
        ),
    ],
)
def test_a_web_page_reads_as_it_is_shown(html, text):
    assert text_of("a.html", html.encode()) == text


def test_a_formula_that_nothing_has_calculated_gives_no_figures():
    assert text_of("a.xlsx", documents.workbook([[100, "=A1*1.19", "#N/A"]])) == "| 100 | (not calculated) | #N/A |"


def test_a_scan_is_a_scan_however_long_the_stamps_in_its_margins():
    def stamped(height):
        def draw(canvas):
            picture = pypdfium2.PdfDocument(documents.pdf(documents.INVOICE))[0].render().to_pil()
            canvas.drawImage(ImageReader(picture), 0, 0, 600, 800)
            canvas.drawString(30, 785, "Envelope ID: 4F2A91C7-0B3D-4E58-9A16-7C2D8E5F1B30")
            canvas.drawString(30, height, "Case 1:26-cv-01234-ABC Document 12-1 Filed 03/14/26 Page 1 of 1")

        return read_document(Document("a.pdf", drawn(draw))).pages[0].is_unread

    assert (stamped(770), stamped(400)) == (True, False)


def test_text_that_was_typed_onto_a_pdf_is_read():
    def draw(canvas):
        canvas.beginForm("typed", 0, 0, 150, 20)
        canvas.drawString(2, 5, "Maria Silva")
        canvas.endForm()
        canvas.drawString(72, 700, "Name:")
        shown = PDFDictionary({"N": PDFObjectReference("FormXob.typed")})
        canvas._addAnnotation(PDFDictionary({"Subtype": "/FreeText", "Rect": "[110 695 260 715]", "AP": shown}))

    assert text_of("a.pdf", drawn(draw)) == "Name: Maria Silva"


@pytest.mark.parametrize("kind", ["Link", "FreeText"])
def test_a_page_with_an_annotation_keeps_what_it_inherits(kind):
    form = "BT /F 9 Tf 9 9 Td (Due 1,250.00) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1/MediaBox[0 0 99 99]/Resources<</XObject<</X 5 0 R>>>>>>",
        f"<</Type/Page/Parent 2 0 R/Contents 4 0 R/Annots[<</Subtype/{kind}/Rect[50 50 60 60]>>]>>",
        "<</Length 5>>stream\n/X Do\nendstream",
        "<</Subtype/Form/BBox[0 0 99 99]/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
        f"/Length {len(form)}>>stream\n{form}\nendstream",
    ]
    body = "".join(f"{number} 0 obj\n{one}\nendobj\n" for number, one in enumerate(objects, 1))
    assert text_of("a.pdf", f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()) == "Due 1,250.00"


def test_what_was_filled_into_a_pdfs_form_is_read():
    def draw(canvas):
        canvas.drawString(72, 700, "Name:")
        canvas.acroForm.textfield(name="who", value="Maria Silva", x=110, y=695, height=18, borderWidth=0)

    assert text_of("a.pdf", drawn(draw)) == "Name: Maria Silva"


@pytest.mark.parametrize("html", ["", "<html><body><img src=bill.png></body></html>"])
def test_an_emails_plain_text_stands_in_for_empty_html_and_keeps_windows_characters(html):
    message = EmailMessage()
    message["Subject"] = "Bill"
    message.set_content("Pay €5", charset="cp1252", cte="quoted-printable")
    message.set_param("charset", "iso-8859-1")
    message.add_alternative(html, subtype="html")
    assert text_of("a.eml", message.as_bytes()) == "Subject: Bill\n\nPay €5"


@pytest.mark.parametrize("to", ["Jo (Acme) <jo@a.example>; Ann <ann@a.example>", "Support [Acme] <help@a.example>"])
def test_an_email_keeps_all_of_its_recipients(to):
    assert text_of("a.eml", f"To: {to}\nSubject: Bill\n\nPay.".encode()).startswith(f"To: {to}\n")


def test_an_empty_element_parts_the_words_around_it():
    assert text_of("a.xml", b"<a><b>10<br/>20</b><c/></a>") == "a:\n  b: 10 20\n  c:"


@pytest.mark.parametrize(
    ("charset", "written_in", "text"), [("gb2312", "gbk", "朱镕基 5元"), ("shift_jis", "cp932", "①髙橋 5円")]
)
def test_an_email_may_use_the_windows_superset_of_its_charset(charset, written_in, text):
    assert text_of("a.eml", f"Content-Type: text/plain; charset={charset}\n\n{text}".encode(written_in)) == text


@pytest.mark.parametrize("date", ["Monday, March 2, 2026 3:15 PM", "Mon, 2 Mar 2026 10:00:00 CET"])
def test_an_email_keeps_its_date(date):
    assert text_of("a.eml", f"Date: {date}\n\nPay.".encode()) == f"Date: {date}\n\nPay."


def forwarding(content, headers=""):
    part = f"Content-Type: message/rfc822; name=b.eml\n{headers}\n{content}"
    return f"Content-Type: multipart/mixed; boundary=B\n\n--B\n{part}\n--B--\n".encode()


def test_a_forwarded_email_is_read_whatever_its_message_id():
    assert text_of("a.eml", forwarding(f"Message-ID: <[{'a' * 80}@a.example]>\n\nPay 5.")) == "Pay 5."


def test_a_forwarded_email_may_be_in_base64():
    content = b64encode(b"Subject: Bill\n\nPay 5.").decode()
    assert text_of("a.eml", forwarding(content, "Content-Transfer-Encoding: base64\n")) == "Subject: Bill\n\nPay 5."


def test_a_forwarded_email_may_only_claim_to_be_in_base64():
    content = "Subject: Bill\n\nPay 55."
    assert text_of("a.eml", forwarding(content, "Content-Transfer-Encoding: base64\n")) == content


@pytest.mark.parametrize(
    "body", ["Order: 4711\nMessage-ID: <1@a.example>\n\nWhere is it?", "<?xml version='1.0'?> is all I get."]
)
def test_an_emails_plain_body_stays_as_it_is_written(body):
    assert text_of("a.eml", documents.email(body)).endswith(body)


def test_an_email_may_have_100_attachments_and_names_those_that_are_empty():
    content = documents.email("Attached.", **{f"{number}_pdf": b"" for number in range(100)})
    assert text_of("a.eml", content).count("(Not read: it is empty.)") == 100


def test_an_attached_pdf_is_known_by_its_content():
    (message := EmailMessage()).add_attachment(documents.pdf([["Pay 5."]]), "text", "html", filename="a.pdf")
    assert text_of("a.eml", message.as_bytes()) == "Pay 5."


def test_text_that_a_style_hides_is_left_out():
    document = docx.Document()
    document.styles.add_style("Note", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    sample = document.styles.add_style("Sample", WD_STYLE_TYPE.PARAGRAPH)
    (guidance := document.styles.add_style("Guidance", WD_STYLE_TYPE.PARAGRAPH)).font.hidden = True
    sample.base_style = guidance
    document.add_paragraph("Price 950").add_run("900", "Note")
    document.add_paragraph("Such as 800", "Sample").add_run("Due").font.hidden = False
    document.add_paragraph(style="Guidance").add_run("today", "Note")
    assert text_of("a.docx", saved(document.save)) == "Price 950\nDue\ntoday"


def test_a_word_document_with_an_embedded_part_is_not_read_without_it():
    with pytest.raises(Unreadable, match="open it in Word and save it"):
        text_of("a.docx", word(run("Cover") + "<w:altChunk/>"))


@pytest.mark.parametrize("degrees", [30, 45, 55, -45])
def test_a_watermark_stays_out_of_the_lines_that_it_crosses(degrees):
    lines = [f"Instalment {number} of the loan comes to 100.00" for number in range(12)]

    def draw(canvas):
        for number, line in enumerate(lines):
            canvas.drawString(72, 600 - 20 * number, line)
        canvas.setFont("Helvetica", 60)
        canvas.translate(120, 450)
        canvas.rotate(degrees)
        canvas.drawString(0, 0, "COPY 2026")

    assert text_of("a.pdf", drawn(draw)) == "\n".join([*lines, "", "COPY 2026"])


def test_a_line_whose_letters_lean_keeps_its_place():
    def draw(canvas):
        canvas.drawString(72, 700, "Hinges 12.50")
        canvas.drawString(72, 660, "Total 10.00")
        canvas.translate(72, 680)
        canvas.skew(0, 25)
        canvas.drawString(0, 0, "Rebate 2.50")

    assert text_of("a.pdf", drawn(draw)) == "Hinges 12.50\nRebate 2.50\nTotal 10.00"


def test_a_word_document_may_link_to_a_picture_that_is_missing():
    link = b'<Relationship Id="rId99" Type="image" Target="../NULL"/></Relationships>'
    with ZipFile(io.BytesIO(word(run("Pay 5.")))) as whole, ZipFile(content := io.BytesIO(), "w") as archive:
        for name in whole.namelist():
            part = whole.read(name)
            archive.writestr(name, part.replace(b"</Relationships>", link) if name.startswith("word/") else part)
    assert text_of("a.docx", content.getvalue()) == "Pay 5."


def test_a_text_may_start_with_the_name_of_a_picture_format():
    assert read_document(Document("notes", b"GIF89a has animation.")).text == "GIF89a has animation."
    with pytest.raises(Unreadable, match="the GIF format"):
        read_document(Document("dot", b"GIF89a\1\0\1\0\x80\0\0"))
