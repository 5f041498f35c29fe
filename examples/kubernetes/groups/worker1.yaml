selector: {mac: "52:54:00:a1:9c:24", os: installed}
profile: worker
bootstrap: workers
metadata: {hostname: worker1}
