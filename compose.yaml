# Mosquitto and the daemon, for a dsh on this host. See docs/operations.md#with-docker-compose.
#   docker compose up --detach --wait
#   docker compose exec -T daemon cat /run/login/password |
#     sidecar install --url mqtt://127.0.0.1:18830 --password-file -
name: dsh-sidecar

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  broker:
    <<: *hardened
    image: eclipse-mosquitto:2.0
    user: "1883:1883"
    command: [sh, /mosquitto/config/compose-start.sh]
    ports: ["127.0.0.1:${SIDECAR_PORT:-18830}:1883"]
    volumes:
      - ./config/mosquitto:/mosquitto/config:ro,z
      - login:/mosquitto/data
    # The daemon cannot start before the password exists. For the broker itself, it waits.
    healthcheck:
      test: [CMD, test, -s, /mosquitto/data/password]
      interval: 5s

  daemon:
    <<: *hardened
    build: .
    depends_on:
      broker:
        condition: service_healthy
    volumes:
      # The folder, since an editor's save replaces the file, and a mount of the file would keep the old one.
      - ./config/compose:/etc/dsh-sidecar:ro,z
      - login:/run/login:ro
      - data:/var/lib/dsh-sidecar

volumes:
  data:
  login:
