# Stand-in for the manifest of the cluster's DNS.
