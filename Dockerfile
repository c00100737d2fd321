FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv --without-pip /opt/mcpweir \
    && pip --python /opt/mcpweir/bin/python install --no-cache-dir /source

FROM python:3.11-slim-bookworm
# bubblewrap is the sandbox of stdio servers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /srv/mcpweir --shell /usr/sbin/nologin mcpweir \
    && install --directory --owner mcpweir --group mcpweir --mode 0700 /srv/mcpweir /srv/mcpweir/.mcpweir
COPY --from=build /opt/mcpweir /opt/mcpweir
ENV PATH=/opt/mcpweir/bin:$PATH
USER 10001:10001
# Mount mcpweir.yaml here, with `listen: 0.0.0.0:8400`, and a volume of this replica's own at .mcpweir.
WORKDIR /srv/mcpweir
EXPOSE 8400
HEALTHCHECK --interval=10s --start-period=30s CMD ["python", "-c", \
    "from http.client import HTTPConnection as H; c = H('127.0.0.1', 8400); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["mcpweir"]
CMD ["serve"]
