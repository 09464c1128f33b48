"""The nfe check, on invoices made up for it."""

from decimal import Decimal

import pytest

from redraft.schemas import exact_json
from tests.verdicts import said, verdict

NFE = {"type": "nfe"}
KEY = "35261111222333000181550010000010421182736450"
KEY_WITH_LETTERS = "41261112ABC34501DE35550010000000771509182730"
INVOICE = """{
  "emit": {"CNPJ": "11222333000181"},
  "det": [
    {"prod": {"CFOP": "5102", "qCom": 3, "vUnCom": 33.335, "vProd": 100.01}},
    {"prod": {"CFOP": "5102", "qCom": 2, "vUnCom": 50, "vProd": 100.00}}
  ],
  "total": {"ICMSTot": {"vProd": 200.01, "vICMS": 36.00, "vPIS": 3.30, "vFrete": null, "vNF": 200.01}}
}"""


def invoice(**changes):
    """A bare name is one of the totals; `det_0_prod_vProd` is a path."""
    changed = exact_json.loads(INVOICE)
    for path, value in changes.items():
        *parents, name = (f"total_ICMSTot_{path}" if path.startswith("v") else path).split("_")
        owner = changed
        for parent in parents:
            owner = owner[int(parent)] if parent.isdigit() else owner.setdefault(parent, {})
        owner[name] = value
    return changed


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"vNF": 200.02},
        {"vNF": "200.01"},
        *({name: 10, "vNF": 210.01} for name in ("vST", "vFCPST", "vICMSMonoReten", "vFrete", "vSeg", "vOutro")),
        *({name: 10, "vNF": 210.01} for name in ("vII", "vIPI", "vIPIDevol", "total_ISSQNtot_vServ")),
        {"vDesc": 10, "vNF": 190.01},
        {"vICMSDeson": 10, "vNF": 190.01},
        {"vICMSDeson": 10},
        {"det_0_imposto_PISST": {"vPIS": 4, "indSomaPISST": 1}, "det_0_imposto_COFINSST_vCOFINS": 9, "vNF": 204.01},
        {"det_0_imposto_COFINSST": {"vCOFINS": 9, "indSomaCOFINSST": "1"}, "vNF": 209.01},
        {"det_1_prod_indTot": 0, "vProd": 100.01, "vNF": 100.01},
        {"det_1_imposto_ISSQN": {}, "vProd": 100.01, "total_ISSQNtot_vServ": 100},
        {"det_0_prod_CFOP": "3102", "det_1_prod_CFOP": 3102, "vNF": 260},
        {"det_0_prod_vProd": 100.00, "vProd": 200, "vNF": 200},
        *({"emit_CNPJ": number} for number in ("12ABC34501DE35", "A1B2C3D4E5F668", "12.abc.345/01de-35")),
        {"chNFe": KEY},
        {"chNFe": f"NFe{KEY_WITH_LETTERS}"},
    ],
    ids=str,
)
def test_a_consistent_invoice_passes(changes):
    assert said(NFE, invoice(**changes)) == []


@pytest.mark.parametrize(
    ("changes", "where"),
    [
        ({"vNF": 200.03}, "total.ICMSTot.vNF"),
        ({"vNF": 236.01}, "total.ICMSTot.vNF"),
        ({"vICMSDeson": 10, "det_0_imposto_ICMS_ICMS20_indDeduzDeson": "1"}, "total.ICMSTot.vNF"),
        ({"vICMSDeson": 10, "det_0_imposto_ICMS_indDeduzDeson": 1}, "total.ICMSTot.vNF"),
        ({"det_0_prod_CFOP": "3102", "vNF": 260}, "total.ICMSTot.vNF"),
        ({"vProd": 270.01, "vNF": 270.01}, "total.ICMSTot.vProd"),
        ({"det_1_imposto_ISSQN": {}, "vProd": 100.01, "vNF": 100.01}, "total.ISSQNtot.vServ"),
        ({"det_1_prod_qCom": 3}, "det.1.prod.vProd"),
        ({"vOutro": -10, "vNF": 190.01}, "total.ICMSTot.vOutro"),
        ({"vNF": "200,01"}, "total.ICMSTot.vNF"),
        ({"vNF": Decimal("1e900")}, "total.ICMSTot.vNF"),
        ({"det_0_prod_qCom": "1e-900"}, "det.0.prod.qCom"),
        ({"det": []}, "det"),
        ({"emit_CNPJ": None}, "emit"),
        *(({"emit_CNPJ": number}, "emit.CNPJ") for number in ("12ABC34501DE36", "11222333000182", "0" * 14)),
        ({"dest_CPF": "123"}, "dest.CPF"),
        *(({"chNFe": key}, "chNFe") for key in (KEY[:-1], f"4{KEY[1:]}", f"A{KEY[1:]}", f"{KEY[:-1]}²")),
    ],
    ids=str,
)
def test_a_slip_is_found_in_its_place(changes, where):
    assert [finding.where for finding in verdict(NFE, invoice(**changes)).findings] == [where]


def test_a_sum_that_is_off_shows_its_terms_and_the_difference():
    answer = invoice(vDesc=Decimal("10.00"), vNF=Decimal("260.01"))
    assert said(NFE, answer) == [
        "total.ICMSTot.vNF: vNF is 260.01, vProd 200.01 - vDesc 10.00 gives 190.01, difference 70.00."
    ]
    assert verdict(NFE, answer).score == 0.8


def test_the_tolerance_can_be_the_tax_authoritys():
    assert [verdict(NFE | {"tolerance": 0.5}, invoice(vNF=total)).ok for total in (200.51, 200.52)] == [True, False]


def test_a_key_that_the_source_prints_cannot_be_left_out():
    printed = " ".join(KEY[at : at + 4] for at in range(0, 44, 4))
    sources = {"danfe": {"text": f"CHAVE DE ACESSO {printed}\nCNPJ"}}
    assert said(NFE, invoice(), sources=sources) == ["chNFe: The access key is missing, and the source has one."]
    assert said(NFE, invoice(chNFe=printed), sources=sources) == []


def test_invented_freight_does_not_pass_and_the_model_can_say_that_the_source_is_at_fault(serve, solve):
    answers = [invoice(vNF=270.01), invoice(vFrete=70, vNF=270.01)]
    reflections = iter(["Freight is missing.", '{"diagnosis": "The invoice itself is 70.00 off.", "give_up": true}'])
    serve(map(exact_json.dumps, answers), reflection=lambda _: next(reflections))
    grounded = {"type": "grounded", "fields": ["total.ICMSTot.vNF", "total.ICMSTot.vFrete"]}
    result = solve(check=[grounded, NFE], sources={"danfe": {"text": "Produtos 200,01 Total 270,01"}})
    assert (result.reason, result.attempts, result.answer["total"]["ICMSTot"]["vFrete"]) == ("gave_up", 2, None)
    assert "70.00 off" in result.detail
