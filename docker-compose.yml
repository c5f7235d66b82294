# Postgres, a scheduler and any number of workers. docs/cluster.md says how to use it.
name: sightdb

x-sightdb: &sightdb
  build: .
  init: true
  environment:
    SIGHTDB_DATABASE_URL: postgresql://sightdb@postgres/sightdb
    SIGHTDB_SCHEDULER: tcp://scheduler:8786
    PGPASSWORD: ${SIGHTDB_PASSWORD:?set SIGHTDB_PASSWORD to a password of your own}
  volumes:
    - store:/store
    - type: bind
      source: ${SIGHTDB_MEDIA:?set SIGHTDB_MEDIA to the folder of your photos and videos}
      target: /media
      read_only: true

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=600, -c, shared_buffers=1GB, -c, max_wal_size=4GB]
    shm_size: 1gb
    environment:
      POSTGRES_PASSWORD: ${SIGHTDB_PASSWORD:?set SIGHTDB_PASSWORD to a password of your own}
    configs:
      - source: account
        target: /docker-entrypoint-initdb.d/account.sql
    ports: ["127.0.0.1:${SIGHTDB_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sightdb]
      interval: 5s
      retries: 20

  migrate:
    <<: *sightdb
    command: [sightdb, status]  # Every command first brings the schema up to date.
    depends_on:
      postgres: {condition: service_healthy}

  # Whoever reaches a scheduler can run code on its workers, so it has no port on the host.
  scheduler:
    build: .
    init: true
    restart: unless-stopped
    command: [dask, scheduler, --host, scheduler, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:8787"]
    healthcheck:
      test: [CMD, python, -c, "from http.client import *; c = HTTPConnection('127.0.0.1:8787'); c.request('GET', '/health'); assert c.getresponse().status == 200"]
      interval: 10s

  worker:
    <<: *sightdb
    restart: unless-stopped
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, "0", --no-dashboard, --dashboard-address, "127.0.0.1:8790"]
    deploy:
      replicas: ${SIGHTDB_WORKERS:-2}
    depends_on:
      migrate: {condition: service_completed_successfully}
      scheduler: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "from http.client import *; c = HTTPConnection('127.0.0.1:8790'); c.request('GET', '/health'); assert c.getresponse().status == 200"]
      interval: 10s

  sightdb:
    <<: *sightdb
    profiles: [command]
    entrypoint: [sightdb]
    depends_on:
      migrate: {condition: service_completed_successfully}

configs:
  # sightdb's account is no superuser, and the superuser can log in only inside the container.
  account:
    content: |
      \getenv password POSTGRES_PASSWORD
      CREATE ROLE sightdb LOGIN PASSWORD :'password';
      CREATE DATABASE sightdb OWNER sightdb ENCODING 'UTF8' TEMPLATE template0;
      ALTER ROLE postgres PASSWORD NULL;

volumes:
  postgres:
  store:
