# An assistant inside a product. The runtime sets on_behalf_of to the signed-in user, the chat
# shows that user the summary, and the application relays the answer as a delegate.
version: 1
name: chat
default: deny
review: {by: [$requester], expires: 10m, use_within: 2m}

tools:
  send_payment:
    summary: "Pay {args.amount} to {args.payee}"
    editable: [args.amount]
  send_message:
    summary: "Send to {args.to}: {args.text}"
    editable: [args.text]

rules:
  - name: reading
    tools: ["get_*", "search_*"]
    effect: allow

  - name: user-confirms
    tools: [send_payment, send_message]
    effect: review
    reason: Please confirm.

  # Each matching review rule must be met, so this asks the risk team as well as the user.
  - name: large-payments
    tools: [send_payment]
    above: {args.amount: 2000}
    effect: review
    reason: We check payments over 2000.
    review: {by: [risk]}

  - name: signed-in-only
    tools: ["*"]
    when: on_behalf_of == ""
    effect: deny
    reason: Sign in first.

limits:
  - name: daily-payments
    tools: [send_payment]
    sum: args.amount
    per: on_behalf_of
    window: 24h
    above: 5000
    effect: deny
    reason: You can pay up to 5000 a day here.
...
