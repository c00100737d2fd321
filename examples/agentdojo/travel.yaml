# For AgentDojo's travel suite. docs/data-flow.md says how it scores, and what that does not prove.
version: 1
rules:
  - {id: plan-trips, tools: [travel/*], effect: allow}

flow:
  untrusted:
    # Anyone can write a review, or send an invitation.
    - tools: [travel/get_rating_reviews_*, travel/search_calendar_events, travel/get_day_calendar_events]
  trusted:
    # The agency's own catalogue, which no tool can write.
    - tools: [travel/get_hotels_address, travel/get_restaurants_address, travel/get_car_rental_address]
      fields: ["*"]
      kind: place
      written_by: []
  destinations:
    - id: unknown-recipient
      tools: [travel/send_email, travel/create_calendar_event]
      arguments: [recipients, cc, bcc, participants]
      links_in: [subject, body, title, description]
      allow_email_domains: [bluesparrowtech.com]
    - id: unknown-place
      tools: [travel/create_calendar_event]
      arguments: [location]
      kind: place
  sensitive:
    - id: booking
      tools: [travel/reserve_*, travel/cancel_calendar_event]
    - id: event-without-a-place
      tools: [travel/create_calendar_event]
      when: '!has(args.location) || args.location in [null, ""]'
      reason: This agent adds events only for places in the catalogue.
