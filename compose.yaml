# This file has never been run: no Docker engine was at hand. See docs/deployment.md.
services:
  turnout:
    build: .
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    environment:
      TURNOUT_SECRET_KEY: ${TURNOUT_SECRET_KEY:?set it to a long random string, and keep it}
      TURNOUT_PUBLIC_URL: ${TURNOUT_PUBLIC_URL:-}
      DATABASE_URL: postgres://turnout@postgres/turnout
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a random string, and keep it}
      REDIS_URL: redis://redis/0
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 1m  # longer than the drain
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: turnout
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a random string, and keep it}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck: {test: [CMD, pg_isready, --host, 127.0.0.1, --username, turnout], interval: 2s, retries: 30}

  redis:
    image: redis:7
    restart: unless-stopped
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s, retries: 30}

volumes:
  postgres:
