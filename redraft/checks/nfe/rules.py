"""The rules that a Brazilian invoice (NF-e) keeps to."""

import re
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import cycle

from stdnum.br import cnpj, cpf

from redraft.checks.nfe.invoice import Invoice, Party
from redraft.schemas.signal import Finding

CENT = Decimal("0.01")

_ADDED = ("vST", "vFCPST", "vICMSMonoReten", "vFrete", "vSeg", "vOutro", "vII", "vIPI", "vIPIDevol")
# The issuer's CNPJ, which may hold letters, stands after the state and the month.
_KEY = re.compile(r"[0-9]{6}[0-9A-Z]{12}[0-9]{26}")
_PRINTED_KEY = re.compile(r"(?<![0-9])[0-9]{4}[ .]?(?:[0-9A-Z]{4}[ .]?){9}[0-9]{4}(?![0-9])")
_WIDE = Context(prec=100, rounding=ROUND_HALF_UP)


def findings_by_rule(invoice: Invoice, tolerance: Decimal, document: str) -> Iterator[Finding | None]:
    """For each rule that applies, its finding, or None if it holds."""
    if not (invoice.emit.CNPJ or invoice.emit.CPF):
        yield Finding(message="The issuer needs a CNPJ or a CPF.", where="emit")
    yield from _tax_numbers("emit", invoice.emit)
    yield from _tax_numbers("dest", invoice.dest)
    if invoice.chNFe:
        yield _access_key(invoice.chNFe)
    elif any(not _access_key(printed) for printed in _PRINTED_KEY.findall(document)):
        yield Finding(message="The access key is missing, and the source has one.", where="chNFe")

    for at, item in enumerate(invoice.det):
        prod = item.prod
        due = _WIDE.quantize(_WIDE.multiply(prod.qCom, prod.vUnCom), CENT)
        how = f"qCom * vUnCom = {prod.qCom:f} * {prod.vUnCom:f}"
        # Issuers round each in their own way, so an item may be a cent off whatever the tolerance.
        yield _compare(f"det.{at}.prod.vProd", prod.vProd, [due], f"{how} gives", max(tolerance, CENT))
    goods = [item.prod.vProd for item in invoice.det if item.prod.indTot and item.imposto.ISSQN is None]
    total = invoice.total.ICMSTot.vProd
    yield _compare("total.ICMSTot.vProd", total, [sum(goods, Decimal(0))], "the items sum to", tolerance)
    if services := [item.prod.vProd for item in invoice.det if item.prod.indTot and item.imposto.ISSQN is not None]:
        total = invoice.total.ISSQNtot.vServ
        yield _compare("total.ISSQNtot.vServ", total, [sum(services, Decimal(0))], "the services sum to", tolerance)
    if not all(item.prod.CFOP.startswith("3") for item in invoice.det):
        yield _grand_total(invoice, tolerance)


def _tax_numbers(where: str, party: Party) -> Iterator[Finding | None]:
    for name, is_valid in (("CNPJ", cnpj.is_valid), ("CPF", cpf.is_valid)):
        if number := getattr(party, name):
            # The right check digits are not told: they would make any misread number pass.
            message = f"{number} is not a valid {name}. Read it again, character by character."
            yield None if is_valid(number) else Finding(message=message, where=f"{where}.{name}", found=number)


def _access_key(written: str) -> Finding | None:
    key = re.sub(r"[\s./-]", "", written).upper().removeprefix("NFE")
    if len(key) != 44:
        message = f"The access key has {len(key)} characters and must have 44."
    elif not _KEY.fullmatch(key):
        message = "The access key may have letters only where it holds the issuer's CNPJ."
    else:
        remainder = sum((ord(c) - 48) * weight for c, weight in zip(key[-2::-1], cycle(range(2, 10)))) % 11
        if int(key[-1]) == (0 if remainder < 2 else 11 - remainder):
            return None
        message = "The access key does not fit its check digit. Read it again, character by character."
    return Finding(message=message, where="chNFe", found=written)


def _grand_total(invoice: Invoice, tolerance: Decimal) -> Finding | None:
    totals, taxes = invoice.total.ICMSTot, [item.imposto for item in invoice.det]
    terms: dict[str, Decimal] = {
        "vDesc": -totals.vDesc,
        "vICMSDeson": -totals.vICMSDeson,
        **{name: getattr(totals, name) for name in _ADDED},
        "vServ": invoice.total.ISSQNtot.vServ,
        "PISST": sum((tax.PISST.vPIS for tax in taxes if tax.PISST.indSomaPISST), Decimal(0)),
        "COFINSST": sum((tax.COFINSST.vCOFINS for tax in taxes if tax.COFINSST.indSomaCOFINSST), Decimal(0)),
    }
    due = sum(terms.values(), totals.vProd)
    # The relief need be subtracted only for the items that say so.
    if any(tax.ICMS.indDeduzDeson for tax in taxes):
        optional = sum((tax.ICMS.vICMSDeson for tax in taxes if not tax.ICMS.indDeduzDeson), Decimal(0))
    else:
        optional = totals.vICMSDeson
    spelled = "".join(f" {'-' if value < 0 else '+'} {name} {abs(value):f}" for name, value in terms.items() if value)
    how = f"vProd {totals.vProd:f}{spelled} gives"
    return _compare("total.ICMSTot.vNF", totals.vNF, [due, due + optional], how, tolerance)


def _compare(where: str, found: Decimal, allowed: list[Decimal], how: str, tolerance: Decimal) -> Finding | None:
    if any(abs(found - due) <= tolerance for due in allowed):
        return None
    name, due = where.rpartition(".")[2], allowed[0]
    message = f"{name} is {found:f}, {how} {due:f}, difference {abs(found - due):f}."
    return Finding(message=message, where=where, expected=f"{due:f}", found=f"{found:f}")
