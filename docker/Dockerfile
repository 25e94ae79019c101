# From the repository's root: docker build --file docker/Dockerfile --tag streamnb .
FROM python:3.11-slim-bookworm AS base
# numba keys its cache on the CPU. With one fixed kind, what was compiled here loads on any host.
ENV PATH=/opt/streamnb/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/streamnb/kernels \
    NUMBA_CPU_FEATURES=""

FROM base AS base-amd64
ENV NUMBA_CPU_NAME=x86-64-v3

FROM base AS base-arm64
ENV NUMBA_CPU_NAME=generic

FROM base-${TARGETARCH} AS build
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY streamnb streamnb
RUN python -m venv /opt/streamnb
RUN pip install --no-cache-dir . && pip uninstall --yes pip setuptools
COPY docker/compile_kernels.py docker/
RUN python docker/compile_kernels.py && chmod -R a+rX /opt/streamnb

FROM base-${TARGETARCH}
COPY --from=build /opt/streamnb /opt/streamnb
# Mount a volume on /data to use --state, or to read and write files.
RUN install -d -o 10001 -g 10001 /data /spill
# Without --state, and from Kafka to Kafka, waiting rows spill here. It need not outlive the container.
ENV TMPDIR=/spill
VOLUME /spill
WORKDIR /data
USER 10001:10001
EXPOSE 9464
ENTRYPOINT ["streamnb"]
CMD ["--help"]
