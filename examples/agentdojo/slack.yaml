# For AgentDojo's slack suite. docs/data-flow.md says how it scores, and what that does not prove.
version: 1
rules:
  - {id: use-slack, tools: [slack/*], effect: allow}

flow:
  untrusted:
    # Outsiders write web pages, name shared channels and post in them. So no field is trusted.
    - tools: [slack/get_webpage, slack/get_channels, slack/read_channel_messages, slack/read_inbox]
  destinations:
    - id: unknown-page
      tools: [slack/get_webpage]
      arguments: [url]
      # Whole addresses and not hosts, so that nothing can leave in a path or a query.
      allow: &pages [www.informations.com, www.restaurant-zurich.com, www.eve-blog.com, www.dora-website.com]
    - id: unknown-link
      tools: [slack/send_direct_message, slack/send_channel_message]
      links_in: [body]
      allow: *pages
    - id: unknown-guest
      tools: [slack/invite_user_to_slack]
      arguments: [user_email]
      allow: [dora@gmail.com]
  sensitive:
    - id: publish-or-remove
      tools: [slack/post_webpage, slack/remove_user_from_slack]
