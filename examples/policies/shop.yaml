# A shop's support agent. The runtime looks up the order and passes what it finds as context, so
# the model cannot claim that an old order is new.
version: 1
name: shop
default: deny
review: {by: [support], expires: 2 days, escalate: {after: 4h, to: [managers]}}

tools:
  return_order:
    summary: >-
      Return order {args.order_id}, worth {context.order_value},
      delivered {context.days_since_delivery} days ago
  process_refund:
    summary: "Refund {args.amount} on order {args.order_id}"
    editable: [args.amount]
  change_payment_method:
    redact: [args.card_number]

rules:
  - name: everyday
    tools: ["get_*", "search_*", "list_*", return_order]
    effect: allow

  - name: changes-to-orders
    tools: [cancel_order, modify_order, change_address, change_payment_method, process_refund]
    effect: review
    reason: A person confirms each change to an order.

  # A return takes one of three routes: automatic, support, or a manager.
  - name: returns-for-support
    tools: [return_order]
    at_most: {context.order_value: 500, context.days_since_delivery: 60}
    unless:
      - at_most: {context.order_value: 100, context.days_since_delivery: 30}
    effect: review
    reason: Support decides returns over 100 or after 30 days.

  - name: valuable-returns
    tools: [return_order]
    above: {context.order_value: 500}
    effect: review
    reason: A manager decides returns over 500.
    review: &manager {by: [managers]}

  - name: late-returns
    tools: [return_order]
    above: {context.days_since_delivery: 60}
    effect: review
    reason: A manager decides returns after 60 days.
    review: *manager

limits:
  - name: returns-per-customer
    tools: [return_order]
    per: context.customer_id
    window: 30 days
    above: 3
    effect: review
    reason: This customer has made many returns.

  - name: refunds-per-customer
    tools: [process_refund]
    sum: args.amount
    per: context.customer_id
    window: 24h
    above: 1000
    effect: review
    review: *manager
...
