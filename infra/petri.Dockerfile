# petri, for the Prefect server, the set-up and the workers. PyTorch's wheels bring CUDA with them.
FROM python:3.11.14-slim-trixie

# torch.compile needs a compiler. Debian drops old versions from its mirrors, so a pin would break.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

# The dependencies are several GB, so they have a layer that a change to the code leaves alone.
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' > requirements.txt \
    && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt

COPY . .
RUN pip install --no-cache-dir --no-deps .
COPY --chmod=755 infra/bin/healthy /usr/local/bin/

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home --no-log-init petri \
    && install --directory --owner petri --group petri /cache /backups
ENV PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /home/petri
