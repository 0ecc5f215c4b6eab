# Three nodes on one machine. docs/hosting.md says how to start them and deploy an app.
name: slotmesh

x-slotmesh: &slotmesh
  image: slotmesh
  build: { context: .., dockerfile: deploy/Dockerfile }
  environment:
    SLOTMESH_SECRET: ${SLOTMESH_SECRET:?make one with openssl rand -hex 32, and keep it}
    SLOTMESH_JOIN: a:7400,b:7400,c:7400
    SLOTMESH_EXPECT: "3"
    SLOTMESH_CLUSTER: a:7400,b:7400,c:7400

x-node: &node
  <<: *slotmesh
  restart: unless-stopped
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:8400/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    interval: 5s
    start_period: 1m

services:
  a:
    <<: *node
    hostname: a
    command: [node, --id, a, --advertise, "a:7400"]
    ports: ["127.0.0.1:8401:8400"]
    volumes: ["a:/var/lib/slotmesh"]
  b:
    <<: *node
    hostname: b
    command: [node, --id, b, --advertise, "b:7400"]
    ports: ["127.0.0.1:8402:8400"]
    volumes: ["b:/var/lib/slotmesh"]
  c:
    <<: *node
    hostname: c
    command: [node, --id, c, --advertise, "c:7400"]
    ports: ["127.0.0.1:8403:8400"]
    volumes: ["c:/var/lib/slotmesh"]
  # The command, inside the nodes' network: docker compose run --rm cli status
  cli:
    <<: *slotmesh
    profiles: [cli]
    command: [status]

volumes: { a: {}, b: {}, c: {} }
