# A cluster behind nginx, at ws://localhost:6020. See docs/deployment.md.
name: millrace

x-open-files: &open-files
  nofile: { soft: 262144, hard: 262144 }

services:
  proxy:
    image: nginx:stable
    ports:
      - 127.0.0.1:6020:80
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    ulimits: *open-files
    depends_on:
      node: { condition: service_healthy }
    restart: unless-stopped

  # Its port is not published: the nodes believe whatever reaches them to be the proxy.
  node:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    deploy:
      replicas: 3
    environment:
      MILLRACE_REDIS: redis://redis:6379
      # The flag --workers: one for each core that a replica may use.
      MILLRACE_WORKERS: 2
      MILLRACE_SECRET: ${MILLRACE_SECRET:?set it to 32 random bytes or more, such as from openssl rand -hex 32}
    volumes:
      - ./millrace.config.mjs:/app/millrace.config.mjs:ro
    ulimits: *open-files
    stop_grace_period: 15s
    depends_on:
      redis: { condition: service_healthy }
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --appendonly, 'yes', --maxmemory-policy, noeviction]
    volumes:
      - redis-data:/data
    healthcheck:
      # While it loads its file, Redis answers with an error.
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      start_period: 60s
    restart: unless-stopped

volumes:
  redis-data:
