selector: {mac: "52:54:00:a1:9c:25", os: installed}
profile: worker
bootstrap: workers
metadata: {hostname: worker2}
