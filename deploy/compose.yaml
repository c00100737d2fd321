# Two replicas, PostgreSQL and nginx on one host. docs/deployment.md says what to put in .env and tls/.
name: mcpweir

x-replica: &replica
  build: ..
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    postgres: {condition: service_healthy}
  environment:
    ISSUER: ${ISSUER:?set it in .env, such as https://mcp.example.com}
    LISTEN: 0.0.0.0:8400
    PROXY_ADDRESS: 172.28.84.2
    DATABASE_URL: postgresql://mcpweir:${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}@postgres/mcpweir
    MCPWEIR_MASTER_KEY: ${MCPWEIR_MASTER_KEY:?make one as docs/deployment.md shows}
    MCPWEIR_PREVIOUS_MASTER_KEY:

services:
  # Their addresses are fixed, since nginx looks a name up only when it starts.
  replica-a:
    <<: *replica
    hostname: replica-a
    volumes: ["./config:/srv/mcpweir", "replica-a:/srv/mcpweir/.mcpweir"]
    networks:
      front: {ipv4_address: 172.28.84.11}
      data:
  replica-b:
    <<: *replica
    hostname: replica-b
    volumes: ["./config:/srv/mcpweir", "replica-b:/srv/mcpweir/.mcpweir"]
    networks:
      front: {ipv4_address: 172.28.84.12}
      data:

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: mcpweir
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mcpweir]
      interval: 5s
      start_period: 30s
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [data]

  nginx:
    image: nginx:stable
    restart: unless-stopped
    depends_on: [replica-a, replica-b]
    extra_hosts: ["replica-a:172.28.84.11", "replica-b:172.28.84.12"]
    ports: ["443:443"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro", "./tls:/etc/mcpweir/tls:ro"]
    networks:
      front: {ipv4_address: 172.28.84.2}

networks:
  front:
    ipam:
      config: [{subnet: 172.28.84.0/24, ip_range: 172.28.84.128/25}]
  data:
    internal: true

volumes:
  replica-a:
  replica-b:
  postgres:
