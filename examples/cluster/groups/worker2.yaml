selector: {mac: "52:54:00:a1:9c:12"}
profile: worker
metadata: {hostname: worker2}
bootstrap: workers
