files:
  - {path: /opt/bootstrap/init, source: scripts/init, mode: "0755"}
  - {path: /opt/bootstrap/join, source: scripts/join, mode: "0755"}
