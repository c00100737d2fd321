version: 1
rules:
  - {id: all, tools: ["*/*"], effect: allow}
  - {id: large, tools: ["*/refund"], when: args.amount > 100, effect: ask}
limits:
  - {id: budget, tools: ["*/refund"], sum: args.amount, max: 600, window: 1d}
flow:
  untrusted: [{tools: ["*/send"]}]
  trusted: [{tools: ["*/refund"], fields: [payee]}]
  destinations: [{id: payee, tools: ["*/send"], arguments: [to]}]
shields:
  handles:
    - id: note
      minted_by: [{tools: ["*/create"], result: id}]
      taken_by: [{tools: ["*/show"], arguments: [id]}]
private:
  hide: [{tools: ["*/create"]}]
  restore: [{tools: ["*/mail"]}]
