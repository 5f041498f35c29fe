# What a worker needs. The authority's key is not among it.
files:
  - {path: /etc/cluster/join-token, content: "Stand-in for a join token.\n", mode: "0400"}
