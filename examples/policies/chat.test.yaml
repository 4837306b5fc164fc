cases:
  - name: a user can ask for their balance
    tool: get_balance
    on_behalf_of: user-1
    expect: allow

  - name: a visitor can do nothing
    tool: get_balance
    expect: deny

  - name: the user confirms a payment
    tool: send_payment
    args: {payee: landlord, amount: 900}
    on_behalf_of: user-1
    expect: hold
    by: $requester

  - name: a large payment needs the risk team too
    tool: send_payment
    args: {payee: landlord, amount: 2500}
    on_behalf_of: user-1
    expect: hold
    by: [$requester, risk]

  - name: each user has a daily allowance, which an unanswered request does not use up
    tool: send_payment
    args: {payee: landlord, amount: 2000}
    on_behalf_of: user-1
    steps:
      - {expect: hold, then: approved}
      - {expect: hold}
      - {expect: deny, rules: daily-payments}
      - {on_behalf_of: user-2, expect: hold}
      - {after: 10m, expect: hold}
