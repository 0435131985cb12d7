# PostgreSQL, an active daemon, its standby, and Mosquitto with TLS and a login for each host. See docs/team.md.
# It takes SIDECAR_STORE_PASSWORD, SIDECAR_BROKER_PASSWORD and SIDECAR_TLS from the environment, or from .env.
name: dsh-sidecar-team

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

# A daemon waits for its database and its broker by itself. Whichever comes first is the active one.
x-daemon: &daemon
  <<: *hardened
  build: .
  depends_on: [database, broker]
  environment:
    SIDECAR_STORE_PASSWORD: ${SIDECAR_STORE_PASSWORD:?see docs/team.md}
    SIDECAR_BROKER_PASSWORD: ${SIDECAR_BROKER_PASSWORD:?see docs/team.md}
  volumes:
    # The folder, since an editor's save replaces the file, and a mount of the file would keep the old one.
    - ./config/team:/etc/dsh-sidecar:ro,z

services:
  database:
    <<: *hardened
    image: postgres:17
    user: postgres
    tmpfs: [/tmp, /var/run/postgresql]
    environment:
      POSTGRES_USER: sidecar
      POSTGRES_PASSWORD: ${SIDECAR_STORE_PASSWORD:?see docs/team.md}
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sidecar]
      interval: 5s

  broker:
    <<: *hardened
    image: eclipse-mosquitto:2.0
    user: "1883:1883"
    command: [sh, /mosquitto/config/compose-team-start.sh]
    ports: ["${SIDECAR_PORT:-8883}:8883"]
    environment:
      SIDECAR_BROKER_PASSWORD: ${SIDECAR_BROKER_PASSWORD:?see docs/team.md}
    volumes:
      - ./config/mosquitto:/mosquitto/config:ro,z
      - ${SIDECAR_TLS:?the folder of cert.pem and key.pem}:/mosquitto/tls:ro,z
      - logins:/mosquitto/data

  daemon-a:
    <<: *daemon
    hostname: daemon-a

  daemon-b:
    <<: *daemon
    hostname: daemon-b

volumes:
  store:
  logins:
