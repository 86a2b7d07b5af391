ARG BASE=scratch
ARG UCX=plain
FROM $BASE AS plain
FROM plain AS custom
COPY --from=ucx . /ucx
FROM $UCX
ARG BUILD_TYPE=release
COPY --from=nixl standin /usr/local/nixlbench/bin
RUN --network=none ["/usr/bin/python3", "-c", \
     "import os; print(os.getenv('BUILD_TYPE'), os.uname().machine, file=open('/built', 'w'))"]
ENV PATH=/usr/local/nixlbench/bin:$PATH
