# redraft run examples/lint/jobs.yaml
# Needs ruff. The tests keep the clean-up from changing what the code does.

id: tidy-basket
task: Make basket.py pass the linter without changing what it does.
workspace: app
check:
  - ruff check --config lint.toml basket.py
  - pytest
