# Only `allow` grants. `ask` and `deny` narrow that, `deny` wins, and order does not matter.
# A call that no rule matches is refused. Changes take effect when you save.
version: 1
rules:
  - id: staff-use-servers
    tools: ["*/*"] # server/tool
    resources: ["*/*"]
    prompts: ["*/*"]
    when: '"staff" in user.groups'
    effect: allow

  # A tool counts as read-only once `mcpweir pin` has recorded that it says so.
  - id: confirm-changes
    tools: ["*/*"]
    when: "!hints.read_only"
    effect: ask
    reason: This tool may change something.

  # - id: large-refund
  #   tools: [shop/refund]
  #   when: args.amount > 100
  #   effect: ask
  #   approvers: [group:finance]
  #   reason: Refunds over 100 need finance.

# limits:
#   - id: refunds-a-day
#     tools: [shop/refund]
#     sum: args.amount
#     max: 1000
#     window: 1d
