# Added to compose.yaml, this gives each replica a GPU: GPU_0 to GPU_2 are indices or UUIDs.
# Replicas that share a GPU must also share its memory, with TENSORPOST_MEMORY_LIMIT.

x-replica: &replica
  image: tensorpost:0.1.0
  environment:
    # A replica that has lost its GPU must fail, not carry on with the CPU.
    TENSORPOST_DEVICES: cuda:0
    TENSORPOST_MEMORY_LIMIT: ${TENSORPOST_MEMORY_LIMIT:-}

services:
  tensorpost-0:
    <<: *replica
    build: {args: {VARIANT: cuda}}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, capabilities: [gpu], device_ids: ["${GPU_0:-0}"]}]}}}
  tensorpost-1:
    <<: *replica
    deploy: {resources: {reservations: {devices: [{driver: nvidia, capabilities: [gpu], device_ids: ["${GPU_1:-1}"]}]}}}
  tensorpost-2:
    <<: *replica
    deploy: {resources: {reservations: {devices: [{driver: nvidia, capabilities: [gpu], device_ids: ["${GPU_2:-2}"]}]}}}
