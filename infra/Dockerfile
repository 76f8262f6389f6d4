# From the repository's root: docker build -f infra/Dockerfile -t robot-arena .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir 'uv>=0.13,<0.14'
ENV UV_PROJECT_ENVIRONMENT=/opt/arena UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock ./
COPY infra/prune ./
RUN uv sync --frozen --no-dev --no-install-project && sh prune /opt/arena/lib/*/site-packages
COPY README.md LICENSE ./
COPY shared shared
COPY services services
COPY clients clients
RUN uv pip install --python /opt/arena --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 --home-dir /tmp --no-create-home arena
COPY --from=build /opt/arena /opt/arena
COPY infra/garage/set_up.py /opt/garage/set_up.py
# /tmp is the only folder that a service writes to.
ENV PATH=/opt/arena/bin:$PATH HOME=/tmp ARENA_HOST=0.0.0.0 OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1
USER 10001
WORKDIR /tmp
EXPOSE 8400 8401 9100
CMD ["arena", "--help"]
