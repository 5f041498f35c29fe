files:
  - {path: /etc/cluster/token, source: secrets/token.age, decrypt: age}
