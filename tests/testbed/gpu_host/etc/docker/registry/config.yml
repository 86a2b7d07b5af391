---
version: 0.1
log: {level: warn}
http: {addr: "localhost:5000"}
storage: {filesystem: {rootdirectory: /srv/images}}
