# Starts Mosquitto under compose.team.yaml. It sets the daemons' password, and the volume keeps the hosts' logins.
set -eu
umask 077
touch /mosquitto/data/passwd
mosquitto_passwd -b /mosquitto/data/passwd sidecar "$SIDECAR_BROKER_PASSWORD"
exec mosquitto -c /mosquitto/config/compose-team.conf
