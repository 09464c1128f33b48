# redraft run examples/node/jobs.yaml
# Needs Node.js 18 or later.

id: slug
task: "Fix slug.mjs: every run of spaces must become one hyphen."
workspace: slug
check: node --test
