# redraft run examples/cited_answer/question.yaml
#
# Code makes sure that each quotation stands in its source. Only then is a judge asked whether it supports its claim.

id: late-return
task: >-
  I borrowed a drill from the tool library and can only bring it back on Sunday, two days late.
  Can I return it that day, and what will it cost?
sources:
  lending: {file: lending.txt}
  hours: {file: hours.txt}
check:
  type: citations
  judge: anthropic:claude-sonnet-5-6
