# `stapes serve` on the CPU. docs/hosting.md says how to run it.
FROM debian:12-slim AS build
# Debian removes a package's version when it has a security update, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates g++ python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY pyproject.toml CMakeLists.txt README.md LICENSE ./
COPY kernels kernels
COPY src src
RUN python3 -m venv /opt/stapes \
    && STAPES_REQUIRE_KERNELS=1 /opt/stapes/bin/pip install --no-cache-dir ".[serve]"

FROM debian:12-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-log-init --create-home stapes \
    && install --directory --owner stapes --group stapes --mode 700 /models /jobs
COPY --from=build /opt/stapes /opt/stapes
ENV PATH=/opt/stapes/bin:$PATH HF_HOME=/models STAPES_CACHE=/models/packed
USER 10001
VOLUME ["/models", "/jobs"]
EXPOSE 8000
# The first start downloads the model. /health answers 503 until that is done.
HEALTHCHECK --interval=60s --start-period=30m \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); assert c.getresponse().status == 200"]
ENTRYPOINT ["stapes", "serve", "--host", "0.0.0.0", "--job-dir", "/jobs", "--verbose"]
