"""The examples of the JSON checks and judges, from their job files. The replies are scripted."""

import json
import re

from tests.helpers import ROOT, stages
from tests.jobs.test_files import run
from tests.verdicts import opinion

EXAMPLES = ROOT / "examples"


def extraction(document, items, **totals):
    return json.dumps(
        {
            "chNFe": re.search(r"ACESSO +(.*)", document)[1].replace(" ", ""),
            "emit": {"CNPJ": re.sub(r"\W", "", re.search(r"CNPJ (\S{18})", document)[1])},
            "det": [{"prod": dict(zip(("qCom", "vUnCom", "vProd"), item, strict=True))} for item in items],
            "total": {"ICMSTot": totals},
        }
    )


def test_invoices(serve):
    def answer(call):
        freight = {"vFrete": 70} if call.attempt > 1 else {}
        if "NF-e 001042" in call.prompt:
            return extraction(call.prompt, [(4, 245, 980), (80, 2.5, 200)], vProd=1180, vNF=1250, **freight)
        if "NF-e 000077" in call.prompt:
            return extraction(call.prompt, [(37.5, 11.467, 430.01)], vProd=430.01, vDesc=13.71, vIPI=21.5, vNF=437.8)
        return extraction(call.prompt, [(12, 45, 540)], vProd=540, vNF=610, **freight)

    serve(answer)
    results = run(EXAMPLES / "invoices/invoices.yaml")
    assert [(result.id, result.status, result.attempts) for result in results] == [
        ("001042", "passed", 2),
        ("000077", "passed", 1),
        ("000315", "unresolved", 3),
    ]
    assert "vFrete" not in results[2].answer["total"]["ICMSTot"]
    assert "difference 70" in results[2].signal.findings[0].message


def test_a_cited_answer(serve):
    def answer(quote):
        citation = {"claim": "It costs 2.00 a day.", "source": "lending", "quote": quote}
        return json.dumps({"answer": "Two days cost 4.00.", "citations": [citation]})

    server = serve([answer("A drill costs 2.00 a day"), answer("a drill or a saw, costs 2.00 a day"), opinion()])
    assert run(EXAMPLES / "cited_answer/question.yaml")[0].status == "passed"
    assert stages(server) == ["act", "reflect", "fix", "judge"]


def test_an_article_is_refined_layer_by_layer(serve):
    layers = ["accuracy", "clarity", "structure"]

    def line(call):
        if call.stage != "judge":
            return f"Draft {call.attempt}. " * 100
        layer = re.search(r'each of \["(\w+)"\]', call.prompt)[1]
        judged.append(layer)
        return opinion(**{layer: 9 if layers.index(layer) < call.attempt else 5})

    judged = []
    serve(line)
    [result] = run(EXAMPLES / "article/article.yaml")
    assert (result.status, result.attempts, judged) == ("passed", 3, [*layers[:2], *layers, *layers])
