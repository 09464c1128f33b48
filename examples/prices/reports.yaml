rows: symbols.csv
id: "{{ symbol }}"
task: Report on the closing prices of {{ symbol }}.
imports: price_tools.py
plan:
  - name: fetch
    tool: fetch_prices
    args: {symbol: "{{ symbol }}"}
  - name: clean
    tool: clean_prices
    args: {column: close_price}
    inputs: {days: fetch.days}
    check: {type: rule, expr: len(prices) >= 2}
  - name: statistics
    tool: run_statistics
    inputs: {prices: clean.prices}
  - name: report
    tool: write_report
    args: {symbol: "{{ symbol }}"}
    inputs: {figures: statistics}
check: {type: text, required: ["# {{ symbol }}", "| mean |"]}
