# Two each of publishers, gateways and APIs, with Redis, PostgreSQL and nginx, on one machine.
# docs/deploying.md has the steps.
name: grandstand

x-grandstand: &grandstand
  image: grandstand
  pull_policy: never
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment: &environment
    GRANDSTAND_CONFIG: /etc/grandstand/grandstand.toml
    GRANDSTAND_LISTEN: 0.0.0.0:8080
    GRANDSTAND_ADMIN_LISTEN: 0.0.0.0:8081
    GRANDSTAND_REDIS: redis://:${REDIS_PASSWORD:?write .env as docs/deploying.md shows}@redis:6379
    GRANDSTAND_POSTGRES: postgres://postgres:${POSTGRES_PASSWORD:?write .env as docs/deploying.md shows}@postgres:5432/postgres
    GRANDSTAND_ADMIN_TOKEN: ${ADMIN_TOKEN:?write .env as docs/deploying.md shows}
    GRANDSTAND_TOKEN_SECRET: ${TOKEN_SECRET:?write .env as docs/deploying.md shows}
  volumes:
    - ./grandstand.toml:/etc/grandstand/grandstand.toml:ro
  depends_on:
    redis:
      condition: service_healthy
    postgres:
      condition: service_healthy
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Longer than drain_delay, drain_window and two seconds.
  stop_grace_period: 30s
  ulimits: &open-files
    nofile: 524288
  # A container does not get this from its host.
  sysctls:
    net.core.somaxconn: 65535

services:
  redis:
    image: redis:7-alpine
    command:
      [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?write .env as docs/deploying.md shows}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      # Over TCP, which the server that sets a new database up does not offer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped

  publisher-a: &publisher
    <<: *grandstand
    command: [serve, --roles, publisher]
    environment:
      <<: *environment
      GRANDSTAND_CERTIFICATE_KEY: ${CERTIFICATE_KEY:?write .env as docs/deploying.md shows}

  publisher-b: *publisher

  # The proxy looks a name up only once, so the addresses behind it must outlast their containers.
  gateway-a:
    <<: *grandstand
    command: [serve, --roles, gateway]
    ports: ["127.0.0.1:8081:8081"]
    networks: { default: { ipv4_address: 172.29.80.11 } }

  gateway-b:
    <<: *grandstand
    command: [serve, --roles, gateway]
    ports: ["127.0.0.1:8082:8081"]
    networks: { default: { ipv4_address: 172.29.80.12 } }

  api-a: &api
    <<: *grandstand
    command: [serve, --roles, api]
    environment:
      <<: *environment
      GRANDSTAND_SIGNING_KEYS: game-server=${SIGNING_SECRET:?write .env as docs/deploying.md shows}
    ports: ["127.0.0.1:8083:8081"]
    networks: { default: { ipv4_address: 172.29.80.21 } }

  api-b:
    <<: *api
    ports: ["127.0.0.1:8084:8081"]
    networks: { default: { ipv4_address: 172.29.80.22 } }

  proxy:
    image: nginx:stable-alpine
    volumes:
      - ../proxies/nginx.conf:/etc/nginx/nginx.conf:ro
    ports: ["8080:8080"]
    networks: { default: { ipv4_address: 172.29.80.10 } }
    depends_on: [gateway-a, gateway-b, api-a, api-b]
    restart: unless-stopped
    ulimits: *open-files
    sysctls:
      net.core.somaxconn: 65535
      # Each viewer takes a port toward its gateway.
      net.ipv4.ip_local_port_range: 10000 65535

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    volumes:
      - ../monitoring:/etc/prometheus:ro
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

networks:
  default:
    ipam:
      config:
        - { subnet: 172.29.80.0/24, ip_range: 172.29.80.128/25, gateway: 172.29.80.1 }

volumes:
  postgres:
  redis:
