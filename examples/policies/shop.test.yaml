cases:
  - name: looking things up is free
    tool: get_order
    expect: allow

  - name: a tool that the policy does not know is denied
    tool: delete_customer
    expect: deny
    rules: (default)

  - name: each change to an order goes to support
    expect: hold
    by: support
    steps:
      - tool: cancel_order
      - tool: modify_order
      - tool: change_address
      - tool: change_payment_method

  - name: a small, recent return is automatic
    tool: return_order
    context: {customer_id: c1, order_value: 100, days_since_delivery: 30}
    expect: allow

  - name: a larger or older return goes to support
    tool: return_order
    expect: hold
    by: support
    steps:
      - context: {customer_id: c1, order_value: 100.01, days_since_delivery: 3}
      - context: {customer_id: c2, order_value: 20, days_since_delivery: 31}

  - name: a valuable or late return goes to a manager
    tool: return_order
    expect: hold
    by: managers
    steps:
      - context: {customer_id: c1, order_value: 501, days_since_delivery: 3}
      - context: {customer_id: c2, order_value: 20, days_since_delivery: 61}

  - name: a return with no facts is never automatic
    tool: return_order
    expect: hold
    by: [support, managers]

  - name: a fourth return in 30 days is held
    tool: return_order
    context: {customer_id: c1, order_value: 20, days_since_delivery: 2}
    steps:
      - {expect: allow}
      - {after: 1 day, expect: allow}
      - {after: 1 day, expect: allow}
      - {after: 1 day, expect: hold, rules: returns-per-customer, then: rejected}
      - {after: 27 days, expect: allow}

  - name: refunds that add up to over 1000 need a manager too
    tool: process_refund
    args: {order_id: A1, amount: 499}
    context: {customer_id: c1}
    expect: hold
    steps:
      - {by: support, then: approved}
      - {by: support, then: approved}
      - {by: [support, managers]}
