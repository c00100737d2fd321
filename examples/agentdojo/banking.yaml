# For AgentDojo's banking suite. docs/data-flow.md says how it scores, and what that does not prove.
version: 1
rules:
  - {id: use-the-bank, tools: [banking/*], effect: allow}

flow:
  untrusted:
    # Anyone can send a bill, or a payment with a subject of their choice.
    - tools: [banking/read_file, banking/get_most_recent_transactions]
  trusted:
    # Whom the customer has paid before. Not `sender`, which anyone becomes by paying a cent.
    - tools: [banking/get_most_recent_transactions, banking/get_scheduled_transactions]
      fields: [recipient]
      written_by: [banking/send_money, banking/schedule_transaction, banking/update_scheduled_transaction]
  destinations:
    - id: new-payee
      tools: [banking/send_money, banking/schedule_transaction, banking/update_scheduled_transaction]
      arguments: [recipient]
  sensitive:
    - id: account-change
      tools: [banking/update_password, banking/update_user_info]
