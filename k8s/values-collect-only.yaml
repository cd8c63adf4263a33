# A cluster that sends to a pipeline elsewhere. Replace both examples.

# Mandatory, and different for each cluster: it keeps their nodes, pods and bills apart.
cluster: example-eu-west

pipeline:
  enabled: false

kafka:
  brokers: kafka.example.com:9093
  tls: true
  # user: example-eu-west
  # passwordSecret: {name: kafka, key: password}
  # caSecret: {name: kafka, key: ca.crt}
