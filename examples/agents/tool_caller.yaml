task: Where is order 1043? Answer in one sentence.
imports: shop_tools.py
tools: [get_order]
check: {type: text, required: [shipped], max_chars: 200}
