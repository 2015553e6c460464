# `make up` trains against the built-in simulator, and `make up-node` against the Node.js example.
# Each leaves a folder in runs/. docs/operations.md has the rest.
name: shail

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [private]

x-learner: &learner
  <<: *confined
  build: { context: ., dockerfile: docker/learner.Dockerfile }
  # Root only until as-owner.sh has become the owner of this file.
  user: "0:0"
  cap_add: [CHOWN, SETGID, SETUID]
  entrypoint: [as-owner.sh]
  volumes: ["./runs:/work/runs", "./compose.yaml:/owner:ro"]

services:
  simulator:
    <<: *confined
    build: { context: ., dockerfile: docker/simulator.Dockerfile }
    # --insecure, since only the learner can reach this network.
    command: [serve, --host, 0.0.0.0, --insecure]
    restart: on-failure
    deploy:
      replicas: ${REPLICAS:-1}

  learner:
    <<: *learner
    command: train ${TRAIN:-driving}
    environment: { SHAIL_SIMULATOR: "simulator:50051" }
    depends_on:
      simulator: { condition: service_healthy }

  node-simulator:
    <<: *confined
    profiles: [node]
    build: { context: ., dockerfile: docker/node.Dockerfile }
    command: [--host, 0.0.0.0, --port, "50051"]
    restart: on-failure
    deploy:
      replicas: ${REPLICAS:-1}

  node-learner:
    <<: *learner
    profiles: [node]
    command: train ${TRAIN:-greenhouse}
    environment: { SHAIL_SIMULATOR: "node-simulator:50051" }
    depends_on:
      node-simulator: { condition: service_healthy }

networks:
  private:
    internal: true
