"""Real invoices through the `nfe` check: python -m benchmarks.nfe_samples FOLDER

Every NF-e among the XML files under FOLDER is checked as it is, and then with one figure or character changed.
"""

import sys
from collections import Counter
from copy import deepcopy
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

from tests.verdicts import said

NAMESPACE = "{http://www.portalfiscal.inf.br/nfe}"


def as_json(element):
    fields = {}
    for child in element:
        name = child.tag.removeprefix(NAMESPACE)
        fields[name] = [*fields.get(name, []), as_json(child)] if name == "det" else as_json(child)
    return fields or element.text


def invoices(folder):
    for file in sorted(folder.rglob("*.xml")):
        if b"ICMSTot" in file.read_bytes():
            for element in ElementTree.parse(file).iter(f"{NAMESPACE}infNFe"):
                yield file.name, as_json(element) | {"chNFe": element.get("Id")}


def two_cents_more(amount):
    return Decimal(amount) + Decimal("0.02")


def other_last_digit(code):
    return code[:-1] + str((int(code[-1]) + 1) % 10)


SLIPS = {
    "total.ICMSTot.vNF": two_cents_more,
    "total.ICMSTot.vProd": two_cents_more,
    "total.ICMSTot.vFrete": two_cents_more,
    "det.0.prod.vProd": two_cents_more,
    "emit.CNPJ": other_last_digit,
    "chNFe": other_last_digit,
}


def with_slip(invoice, path):
    owner = changed = deepcopy(invoice)
    *parents, name = path.split(".")
    for parent in parents:
        owner = owner[int(parent) if parent.isdigit() else parent]
    owner[name] = SLIPS[path](owner[name])
    return changed


def main(folder):
    samples, caught, items = list(invoices(folder)), Counter(), 0
    sound = []
    for name, invoice in samples:
        items += len(invoice["det"])
        if findings := said({"type": "nfe"}, invoice):
            print(name, *findings, sep="\n  ")
        else:
            sound.append(invoice)
            caught.update(path for path in SLIPS if said({"type": "nfe"}, with_slip(invoice, path)))
    print(f"{len(sound)} of {len(samples)} invoices pass ({items} items in all)")
    for path in SLIPS:
        print(f"a slip in {path} is caught in {caught[path]} of {len(sound)}")


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
