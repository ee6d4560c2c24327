# The server, on NVIDIA's CUDA runtime. From the top of the repository:
#
#   docker build -f docker/Dockerfile -t tensorpost .
#   docker run --gpus all -p 8000:8000 -v tensorpost:/data -e TENSORPOST_API_KEY=KEY tensorpost

ARG BUILD_IMAGE=nvidia/cuda:13.0.3-cudnn-devel-ubuntu24.04
ARG RUNTIME_IMAGE=nvidia/cuda:13.0.3-cudnn-runtime-ubuntu24.04

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY scripts/install-packages scripts/
RUN scripts/install-packages build
COPY . .
# CUDA=1 makes a base without cuDNN an error, not a server that ignores the GPU.
ARG CUDA=1
ARG CUDA_ARCHS="75 80 90 100 120"
RUN make -s -j"$(nproc)" CUDA="${CUDA}" CUDA_ARCHS="${CUDA_ARCHS}" build/bin/tensorpostd \
    && objcopy --compress-debug-sections build/bin/tensorpostd

FROM ${RUNTIME_IMAGE}
# On Ubuntu 24.04, apt takes libmicrohttpd12 to mean libmicrohttpd12t64, which provides it.
RUN apt-get -q update \
    && DEBIAN_FRONTEND=noninteractive apt-get -q install -y --no-install-recommends \
        libjansson4 libjpeg-turbo8 libmicrohttpd12 libopenblas0-pthread libpng16-16 \
        libxxhash0 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 tensorpost \
    && useradd --uid 10001 --gid 10001 --home-dir /data --shell /usr/sbin/nologin tensorpost \
    && install -d -o tensorpost -g tensorpost /data
COPY --from=build /src/build/bin/tensorpostd /usr/local/bin/
# A library that the runtime image lacks fails the build here, not the first start.
RUN tensorpostd --help >/dev/null

# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV TENSORPOST_LISTEN=0.0.0.0:8000 TENSORPOST_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s CMD ["tensorpostd", "--health-check"]
ENTRYPOINT ["tensorpostd"]
