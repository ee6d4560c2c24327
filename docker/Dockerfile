# The server and the command. From the top of the repository:
#
#   docker build -f docker/Dockerfile -t tensorpost:0.1.0 .
#   docker build -f docker/Dockerfile -t tensorpost:0.1.0-cpu --build-arg VARIANT=cpu .

ARG VARIANT=cuda
ARG BUILD_IMAGE=nvidia/cuda:13.0.3-cudnn-devel-ubuntu24.04
ARG RUNTIME_IMAGE=nvidia/cuda:13.0.3-cudnn-runtime-ubuntu24.04
ARG CPU_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS cuda-build
# This makes a base without cuDNN an error, not a server that ignores the GPU.
ENV CUDA=1

FROM ${CPU_IMAGE} AS cpu-build
ENV CUDA=0

FROM ${RUNTIME_IMAGE} AS cuda-runtime
# Under a driver older than 580, NVIDIA's container toolkit refuses to start the image, and says why.
ENV NVIDIA_REQUIRE_CUDA="cuda>=13.0" NVIDIA_DRIVER_CAPABILITIES=compute,utility
LABEL tensorpost.minimum-driver=580
# The server loads NCCL only when it needs it, so the check of libraries below cannot miss it.
RUN ldconfig -p | grep -F libnccl.so.2

FROM ${CPU_IMAGE} AS cpu-runtime

FROM ${VARIANT}-build AS build
WORKDIR /src
COPY scripts/install-packages scripts/
RUN scripts/install-packages build
COPY . .
ARG CUDA_ARCHS="75 80 90 100 120"
ARG OPTIMIZE="-O2 -g"
ARG CUDA_OPTIMIZE="-O3 -lineinfo"
# The Makefile reads those three. WARNINGS drops -Werror: a newer compiler must not stop an operator.
RUN make -s -j"$(nproc)" WARNINGS=-Wall install DESTDIR=/staged
RUN objcopy --compress-debug-sections /staged/usr/local/bin/tensorpostd \
    && docker/runtime-packages /staged/usr/local/bin/* >/staged/packages

FROM ${VARIANT}-runtime
LABEL org.opencontainers.image.title=tensorpost \
      org.opencontainers.image.description="Serves tensor ops, graphs and models over HTTP"
COPY --from=build /staged/packages /usr/local/share/tensorpost/packages
RUN apt-get -q update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /usr/local/share/tensorpost/packages \
        apt-get -q install -y --no-install-recommends --no-upgrade ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 tensorpost \
    && useradd --uid 10001 --gid 10001 --home-dir /data --shell /usr/sbin/nologin tensorpost \
    && install -d -o tensorpost -g tensorpost /data
COPY --from=build /staged/usr/local/bin/ /usr/local/bin/
# A library that the runtime image lacks fails the build here, not the first start.
RUN tensorpostd --version && tensorpost --version

# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV TENSORPOST_LISTEN=0.0.0.0:8000 TENSORPOST_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s CMD ["tensorpostd", "--health-check"]
ENTRYPOINT ["tensorpostd"]
