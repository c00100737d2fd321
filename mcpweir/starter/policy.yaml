# Only `allow` grants. `deny` wins, order does not matter, and a call that no rule matches is refused.
version: 1
rules:
  - id: staff-use-servers
    tools: ["*/*"] # server/tool
    resources: ["*/*"]
    prompts: ["*/*"]
    when: '"staff" in user.groups'
    effect: allow

  # - id: large-refund
  #   tools: [shop/refund]
  #   when: args.amount > 100
  #   effect: deny
  #   reason: Refunds over 100 go through finance.
