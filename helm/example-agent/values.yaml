agent: shop-agent
image: registry.example.com/shop-agent:1.0
replicas: 2

sayso:
  # Another release takes the decisions. Turn this on to have both in one.
  central: {enabled: false}
  database: {existingSecret: sayso-database}
  policy: {existingConfigMap: sayso-policy}
