# The installed system fetches these at its first boot. They never pass through the installer.
files:
  - {path: /etc/app/token, content: "Stand-in for a secret.\n", mode: "0400"}
