# BASE is any Debian image with Python 3.14 or later and its venv module.
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS build
ENV PATH=/opt/shail/bin:/usr/local/bin:/usr/bin:/bin PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY . .
# The kernels serve a learner that is given no simulator, and so starts its own.
RUN python3 -m venv /opt/shail \
    && pip install --constraint constraints.txt . \
    && export NUMBA_CACHE_DIR=/opt/shail/kernels XDG_CACHE_HOME=/opt/shail/networks \
    && python docker/compile_kernels.py \
    && python docker/compile_networks.py \
    && chmod -R a+rX /opt/shail

FROM ${BASE}
COPY --from=build /opt/shail /opt/shail
COPY --chmod=755 docker/entrypoint.sh docker/healthcheck.py docker/as-owner.sh /opt/shail/bin/
RUN install -d -o 10001 -g 10001 /work/runs
ENV PATH=/opt/shail/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp NUMBA_CACHE_DIR=/tmp/kernels \
    XDG_CACHE_HOME=/tmp/cache
USER 10001:10001
WORKDIR /work
HEALTHCHECK --interval=30s --timeout=5s CMD ["healthcheck.py"]
# As with Ctrl-C, training saves its best policy so far.
STOPSIGNAL SIGINT
ENTRYPOINT ["entrypoint.sh"]
CMD ["train", "driving"]
