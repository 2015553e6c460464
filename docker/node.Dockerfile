# The simulator of examples/node. BASE is any image with Node.js 26 or later and npm.
ARG BASE=node:26-trixie-slim

FROM ${BASE}
WORKDIR /opt/shail/examples/node
COPY examples/node/package*.json ./
RUN npm ci --omit=dev && npm cache clean --force
COPY examples/node/*.js ./
COPY proto/shail_protocol/simulator.proto /opt/shail/proto/shail_protocol/
USER 10001:10001
EXPOSE 50051
# The example has no health service, so this only sees that it listens.
HEALTHCHECK --interval=5s --timeout=5s \
    CMD ["node", "-e", "net.connect(50051, '127.0.0.1', () => process.exit(0))"]
ENTRYPOINT ["node", "server.js"]
