# Three replicas on one volume, behind HAProxy. They run on the CPU; compose.gpu.yaml gives each a GPU.
#
#   export TENSORPOST_API_KEY=$(openssl rand -hex 32)
#   docker compose -f docker/compose.yaml -f docker/compose.gpu.yaml up -d
name: tensorpost

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # The drain delay, 25 seconds for requests in flight, and time to close.
  stop_grace_period: 45s

x-replica: &replica
  <<: *confined
  image: tensorpost:0.1.0-cpu
  pull_policy: never
  environment:
    TENSORPOST_API_KEY: ${TENSORPOST_API_KEY:?set it to a key, such as the output of openssl rand -hex 32}
    TENSORPOST_DRAIN_DELAY: "5"
    TENSORPOST_LOG_FORMAT: json
  volumes: ["data:/data"]

services:
  # The host's name is the replica's, by which HAProxy routes.
  tensorpost-0:
    <<: *replica
    build: {context: .., dockerfile: docker/Dockerfile, args: {VARIANT: cpu}}
    hostname: tensorpost-0
    networks: {default: {aliases: [tensorpost-0.tensorpost.internal]}}
  tensorpost-1:
    <<: *replica
    depends_on: [tensorpost-0]
    hostname: tensorpost-1
    networks: {default: {aliases: [tensorpost-1.tensorpost.internal]}}
  tensorpost-2:
    <<: *replica
    depends_on: [tensorpost-0]
    hostname: tensorpost-2
    networks: {default: {aliases: [tensorpost-2.tensorpost.internal]}}

  proxy:
    <<: *confined
    image: haproxy:2.6
    depends_on:
      tensorpost-0: {condition: service_healthy}
    # Docker's published ports pass the host's firewall, so going beyond loopback is a choice.
    ports: ["${PUBLISH:-127.0.0.1:8000}:8000"]
    volumes: ["../packaging/haproxy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

volumes:
  data:
