FROM python:3.11-slim-trixie AS build
# Node bundles the bridge into the wheel. The final image has none.
RUN apt-get update && apt-get install --yes --no-install-recommends nodejs npm
COPY . /src
RUN python -m venv /opt/dsh-sidecar && /opt/dsh-sidecar/bin/pip install --no-cache-dir '/src[postgres]'

FROM python:3.11-slim-trixie
COPY --from=build /opt/dsh-sidecar /opt/dsh-sidecar
# Mosquitto's image has the same user id, so that under compose the two can share a private password file.
RUN useradd --uid 1883 --no-create-home sidecar && install -d -o 1883 -m 700 /var/lib/dsh-sidecar
ENV PATH=/opt/dsh-sidecar/bin:$PATH XDG_CONFIG_HOME=/etc XDG_DATA_HOME=/var/lib
USER 1883
VOLUME /var/lib/dsh-sidecar
HEALTHCHECK --interval=30s --timeout=20s --start-period=30s CMD ["sidecar", "doctor", "--quick"]
CMD ["sidecar", "run"]
