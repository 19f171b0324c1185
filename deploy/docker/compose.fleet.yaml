# docker compose -f compose.yaml -f compose.fleet.yaml up --detach
# The server hands its runs to agents. This has one, on the CPU; docs/guides/fleet.md adds
# those of other hosts.
services:
  nats:
    image: nats:2.10
    command: [--config=/etc/nats/zooparity.conf]
    environment:
      NATS_TOKEN: ${NATS_TOKEN:-}
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - ./nats.conf:/etc/nats/zooparity.conf:ro
      - nats:/data
    restart: unless-stopped

  zooparity:
    command:
      - serve
      - --listen=0.0.0.0:7460
      - --metrics-listen=0.0.0.0:7461
      - --public-url=${ZOOPARITY_PUBLIC_URL:-http://127.0.0.1:7461}
      - --state=/var/lib/zooparity
      - --token-file=/run/secrets/token
      - --queue=nats://nats:4222
      - --queue-credentials=/run/secrets/nats_token
    secrets: [nats_token]
    depends_on: [nats]

  agent:
    image: zooparity
    pull_policy: never
    command:
      - agent
      - --queue=nats://nats:4222
      - --queue-credentials=/run/secrets/nats_token
      - --name=compose
      - --cache=/var/lib/zooparity/cache
    # Longer than --drain, which is 60 by default.
    stop_grace_period: 90s
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    secrets: [nats_token]
    volumes: ["cache:/var/lib/zooparity"]
    depends_on: [nats, zooparity]
    restart: unless-stopped

secrets:
  nats_token:
    environment: NATS_TOKEN

volumes:
  nats:
  cache:
