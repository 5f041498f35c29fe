# What must be on the machine before its bootstrap may run.
files:
  - {path: /etc/hello/greeting, content: "Hello from Pilotlight\n"}
  - {path: /opt/hello/greet, source: hello/greet, mode: "0755"}
