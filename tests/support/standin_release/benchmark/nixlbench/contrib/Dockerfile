ARG BASE=scratch
ARG UCX=plain
FROM $BASE AS plain
FROM plain AS custom
COPY --from=ucx . /ucx
FROM $UCX
ARG BUILD_TYPE=release
COPY --from=nixl standin /usr/local/nixlbench/bin
RUN echo "$BUILD_TYPE $(uname -m)" > /built
ENV PATH=/usr/local/nixlbench/bin:$PATH
