# PostgreSQL or MinIO from conda-forge: the builds that the tests and `make stack` run.
FROM mambaorg/micromamba:2.3.3 AS packages
ARG PACKAGE
RUN micromamba install --yes --name base --override-channels --channel conda-forge "${PACKAGE}" \
    && micromamba clean --yes --all --force-pkgs-dirs

# The base of petri's own image, so it is pulled once. The health check is in Python.
FROM python:3.11.14-slim-trixie
COPY --from=packages /opt/conda /opt/conda
COPY --chmod=755 infra/bin/ /usr/local/bin/
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home --no-log-init petri \
    && install --directory --owner petri --group petri --mode 700 /data
ENV PATH="/opt/conda/bin:${PATH}"
USER 10001:10001
WORKDIR /home/petri
