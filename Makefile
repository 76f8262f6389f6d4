PYTHON ?= python3
UV := .uv/bin/uv
PYTEST := .venv/bin/pytest --dist loadfile

.PHONY: demo test test-all test-containers lint setup

demo: setup
	.venv/bin/arena up --demo

test: setup
	$(PYTEST) -n 2 -m "not slow"

# These often wait for servers, so a third worker keeps two cores busy.
test-all: test
	$(PYTEST) -n 3 -m slow --ignore tests/containers

# Apart from the rest, since they build the image and take about ten minutes.
test-containers: setup
	$(PYTEST) tests/containers

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

setup: .venv/.synced

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --compile-bytecode --python $(PYTHON)
	touch $@

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet 'uv>=0.13,<0.14'
