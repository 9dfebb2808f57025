# Build from the repository's root:  docker build -f openenv_bridge/Dockerfile -t mafia-env .
FROM python:3.12-slim
WORKDIR /app
COPY pyproject.toml README.md ./
COPY mafia_workflow mafia_workflow
COPY openenv_bridge openenv_bridge
# --no-deps keeps PyTorch and the rest of the training stack out. The server needs only these two.
RUN pip install --no-cache-dir openenv==0.10.0 "omegaconf>=2.3,<3" && pip install --no-cache-dir --no-deps .
USER nobody
EXPOSE 8000
CMD ["mafia-env-server", "--host", "0.0.0.0"]
