# From the checkout's root: docker build -f examples/chart/Dockerfile -t REGISTRY/volmedic:TAG .
FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY pyproject.toml uv.lock README.md ./
COPY apiutil apiutil
COPY cloud cloud
COPY k8s k8s
COPY playbooks playbooks
COPY runbooks runbooks
RUN UV_PROJECT_ENVIRONMENT=/opt/volmedic uv sync --locked --no-dev --no-editable

FROM python:3.12-slim
COPY --from=build /opt/volmedic /opt/volmedic
ENV PATH=/opt/volmedic/bin:$PATH
USER 65534:65534
ENTRYPOINT ["volmedic"]
