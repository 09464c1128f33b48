# redraft run examples/invoices/invoices.yaml --out invoices.csv
#
# One job for each row of payments.csv. The companies and their invoices are made up.
# Invoice 000315 is 70,00 off in the document itself, so no honest answer passes and the job ends unresolved.

rows: payments.csv
id: "{{ invoice }}"
task: Extract the invoice (NF-e) from its printed form.
sources:
  invoice: {file: "documents/{{ invoice }}.txt"}
check:
  # First, so that an answer which invents a figure never ranks above one which fails to add up.
  - type: grounded
    source: invoice
    fields: [chNFe, emit.CNPJ, total, det.*.prod.qCom, det.*.prod.vUnCom, det.*.prod.vProd]
  - type: nfe
  - type: rule
    expr: total.ICMSTot.vNF == row.paid
