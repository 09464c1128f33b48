"""The boxes of a flex or grid layout. They are words apart, unless they are the parts of one number."""

import re

# Raised text that belongs to the number before it: 14th, $19.99.
ENDS_A_NUMBER = re.compile(r"st|nd|rd|th|er|[.,]\d+")
# The same in a box of its own. A tab parts boxes, and becomes a space where it is left.
_IN_NEXT_BOX = re.compile(
    rf"(?<=\d)\t[\t ]*(?:{ENDS_A_NUMBER.pattern}|[.,]\t[\t ]*\d{{1,3}}(?= *(?:[\t$€£%*]|/ ?[a-z]|[A-Z]{{3}}\b|$)))\b"
)
# Boxes that hold one price and nothing else. Beside other text, `1.` numbers an item and `-` stands for none.
_PRICE = re.compile(r"(?:[-\u2212$€£]\s*){0,2}\d[\d.,]*(?:\s*(?:[.,]|(?<=[.,]))\s*\d\d)?(?:\s*[$€£]|\s*/\s*[a-z]+)?")
_AS_BOXES = re.compile(r"display\s*:\s*(?:inline-)?(?:flex|grid)", re.IGNORECASE)
# Boxes that are columns or lines, and so no parts of one number. A price's own may be a few pixels apart.
_SPREAD = re.compile(
    r"display\s*:\s*[\w-]*grid|flex-\w+\s*:\s*column|space-(?:between|around|evenly)"
    r"|(?<!row-)gap\s*:\s*(?:(?:[5-9]|\d\d+)px|(?:[1-9]|0?\.[3-9])[\d.]*r?em)",
    re.IGNORECASE,
)


def joined(boxes: list[str], style: str) -> str:
    """The texts in an element of this style."""
    if not _AS_BOXES.search(style):
        return "".join(boxes)
    text, is_spread = "\t".join(boxes), _SPREAD.search(style)
    # A currency's sign in a box of its own shows that the boxes are one price, however far apart.
    has_sign = any(box.strip() in ("$", "€", "£") for box in boxes)
    if boxes[1:] and (has_sign or not is_spread) and _PRICE.fullmatch(" ".join(text.split())):
        return f" {''.join(text.split())} "
    return " ".join(boxes) if is_spread else _IN_NEXT_BOX.sub(lambda end: "".join(end[0].split()), text)
