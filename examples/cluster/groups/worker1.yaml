selector: {mac: "52:54:00:a1:9c:11"}
profile: worker
metadata: {hostname: worker1}
bootstrap: workers
