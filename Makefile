# Needs only Python and make: where uv is missing, it is fetched into the user's cache.
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/volmedic/tools
UV := $(or $(shell command -v uv),$(TOOLS)/bin/uv)
export PATH := $(dir $(UV)):$(PATH)

.PHONY: demo test test-slow test-nodes lint

demo: $(UV)
	$(UV) run --locked volmedic demo --yes

test: $(UV)
	$(UV) run --locked pytest -n 2 --dist loadgroup

test-slow: $(UV)
	$(UV) run --locked pytest -n 2 --dist worksteal -m slow

# Needs root. To select tests, add for example ARGS="-k stopped".
test-nodes: $(UV)
	$(UV) run --locked python -m tests.nodes $(ARGS)

lint: $(UV)
	$(UV) run --locked ruff check .
	$(UV) run --locked ruff format --check .
	$(UV) run --locked mypy
	$(UV) run --locked lint-imports

$(TOOLS)/bin/uv:
	python3 -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet uv
