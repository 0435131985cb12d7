# Starts Mosquitto under compose. The first start generates the password, and the volume keeps it.
set -eu
umask 077
cd /mosquitto/data
if [ ! -s password ]; then
    od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >password.new
    mv password.new password
fi
printf 'sidecar:%s\n' "$(cat password)" >passwd
mosquitto_passwd -U passwd
exec mosquitto -c /mosquitto/config/compose.conf
