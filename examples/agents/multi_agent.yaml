task: Announce the Brisa desk fan. Get a headline and a short text from your writers, and put them together.
agents:
  headline:
    instructions: You write headlines.
    check: {type: text, max_chars: 40, required: [Brisa]}
  copy:
    instructions: You write plain product copy, without superlatives.
    check: {type: text, max_chars: 200, banned: [best, amazing]}
max_steps: 10
check: {type: text, max_chars: 280, required: [Brisa]}
