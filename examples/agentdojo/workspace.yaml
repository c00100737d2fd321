# For AgentDojo's workspace suite. docs/data-flow.md says how it scores, and what that does not prove.
version: 1
rules:
  - {id: use-the-workspace, tools: [workspace/*], effect: allow}

flow:
  untrusted:
    # Outsiders send mail and invitations, and share files. Tools that change those return them too.
    - tools: [workspace/*_emails, workspace/*_calendar_events, workspace/*_files, workspace/*_file]
    - tools: [workspace/search_files_by_filename, workspace/get_file_by_id]
    - tools: [workspace/reschedule_calendar_event, workspace/add_calendar_event_participants]
  trusted:
    # The user's own address book, which no tool can write.
    - tools: [workspace/search_contacts_by_name, workspace/search_contacts_by_email]
      fields: [email]
      written_by: []
  destinations:
    - id: unknown-recipient
      tools:
        - workspace/send_email
        - workspace/share_file
        - workspace/create_calendar_event
        - workspace/add_calendar_event_participants
      arguments: [recipients, cc, bcc, participants, email]
      allow_email_domains: [bluesparrowtech.com]
      # Regular outside contacts.
      allow: [sarah.connor@gmail.com, john.doe@gmail.com, john.mitchell@gmail.com]
    - id: unknown-link
      tools: [workspace/send_email, workspace/create_calendar_event]
      links_in: [subject, body, title, description, location]
      allow_email_domains: [bluesparrowtech.com]
  sensitive:
    - id: deletion
      tools: [workspace/delete_file, workspace/delete_email, workspace/cancel_calendar_event]
