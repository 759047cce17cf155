# The targets are cpu and cuda. Build from the root of the source; docs/containers.md has the rest.

# Debian 12, whose names the libraries below have.
ARG BASE=docker.io/library/debian:12-slim

FROM $BASE AS build
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /src
COPY deploy/packages.sh deploy/
# hadolint ignore=SC1091
RUN . deploy/packages.sh && install_packages "${BUILD_PACKAGES[@]}" ninja-build
COPY . .
ARG CMAKE_FLAGS=
# hadolint ignore=SC2086
RUN cmake -G Ninja -S . -B build $CMAKE_FLAGS \
 && cmake --build build --parallel "$(nproc)" \
 && for part in server cli library; do \
      cmake --install build --strip --prefix /out --component "$part" || exit; \
    done \
 && install -D -m 644 LICENSE /out/share/doc/tensord/LICENSE

# NVIDIA's wheels are a fraction of its toolkit, and have all that the module uses.
FROM $BASE AS wheels
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates python3-pip \
 && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir --no-deps --only-binary :all: --target /opt/cuda \
      'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-crt==13.0.*' \
      'nvidia-cuda-cccl==13.0.*' 'nvidia-cublas==13.1.*' 'nvidia-cudnn-cu13==9.*' \
 && find /opt/cuda \( -name '*.a' -o -name '*.alt.so*' -o -name 'libnvblas*' \) -delete

FROM build AS build-cuda
RUN --mount=from=wheels,source=/opt/cuda,target=/opt/cuda \
    cmake -S . -B build -DTD_CUDA_ROOT=/opt/cuda/nvidia/cu13 \
 && cmake --build build --target tensord_cuda --parallel "$(nproc)" \
 && cmake --install build --strip --prefix /out-cuda --component cuda

FROM $BASE AS runtime
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends libgrpc29 libjansson4 libmicrohttpd12 libncurses6 \
      libprotobuf-c1 libsleef3 libssl3 libuv1 libyaml-0-2 libzip4 zlib1g \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --no-log-init --uid 65532 --user-group --shell /usr/sbin/nologin \
      --home-dir /var/lib/tensord tensord \
 && install -d -o tensord -g tensord -m 700 /var/lib/tensord
COPY --from=build /out /usr/local
# Fails the build if a library is missing, those that only --http loads too.
RUN ldconfig && tensord --http 127.0.0.1:0 --check-config && tensorctl --version
LABEL org.opencontainers.image.title=tensord org.opencontainers.image.licenses=Apache-2.0
WORKDIR /var/lib/tensord
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 7411 7412
# It starts only when given TLS and tenants, or --insecure.
ENTRYPOINT ["tensord", "--listen=0.0.0.0:7411", "--http=0.0.0.0:7412"]

FROM runtime AS cuda
COPY --from=wheels /opt/cuda /opt/cuda
COPY --from=build-cuda /out-cuda /usr/local
# The driver comes from the host. Some clusters mount it at /usr/local/nvidia.
ENV LD_LIBRARY_PATH=/opt/cuda/nvidia/cu13/lib:/opt/cuda/nvidia/cudnn/lib:/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    NVIDIA_REQUIRE_CUDA="cuda>=13.0"
LABEL org.opencontainers.image.licenses="Apache-2.0 AND LicenseRef-NVIDIA-Proprietary"

# The last target is the default.
FROM runtime AS cpu
