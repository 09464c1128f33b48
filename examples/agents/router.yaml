task: >
  Hand this message over to the right desk:
  "Has my kettle left yet? It is order 1043."
imports: shop_tools.py
agents:
  orders:
    instructions: You tell customers where their orders are. Look the order up first, and give its number.
    tools: [get_order]
    check: {type: text, matches: ['\b10\d\d\b']}
  products:
    instructions: You answer questions about how our products work.
    check: {type: text, min_chars: 20}
check: {type: text, max_chars: 400}
