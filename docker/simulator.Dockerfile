# BASE is any Debian image with Python 3.14 or later and its venv module.
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS build
ENV PATH=/opt/shail/bin:/usr/local/bin:/usr/bin:/bin PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv /opt/shail \
    && pip install --constraint constraints.txt --group simulator
COPY . .
# Without its dependencies, so that JAX, scikit-learn and pygame stay out.
RUN pip install --no-deps . \
    && NUMBA_CACHE_DIR=/opt/shail/kernels python docker/compile_kernels.py \
    && chmod -R a+rX /opt/shail

FROM ${BASE}
COPY --from=build /opt/shail /opt/shail
COPY --chmod=755 docker/entrypoint.sh docker/healthcheck.py /opt/shail/bin/
ENV PATH=/opt/shail/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp NUMBA_CACHE_DIR=/tmp/kernels
USER 10001:10001
WORKDIR /tmp
EXPOSE 50051
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["healthcheck.py", "localhost:50051"]
ENTRYPOINT ["entrypoint.sh"]
# This refuses to start until it is given TLS and a token, or --insecure.
CMD ["serve", "--host", "0.0.0.0"]
