# Which machine this is, and what is special to it.
selector: {mac: "52:54:00:a1:9c:ae"}
profile: diskless
metadata: {hostname: hello}
bootstrap: greet
# A diskless machine needs its files at every boot, and these contain no secret, so
# anyone who asks may have them.
release: always
