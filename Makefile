# Every target sets up what it needs, in .venv and .tools.
PYTHON ?= python3
TOOLS = seaweedfs=4.18 postgresql=18 docker-compose=5
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
STACK = exec env PYTHONPATH=infra .venv/bin/python -m greedy_stack

.PHONY: demo install tools test test-turn test-slow lint stack credentials rotate backup restore

demo: install  ## Train on scikit-learn's digits, sample, and say where the report is
	.venv/bin/python examples/demo.py

test: install tools  ## Everything but the slow drills
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= .venv/bin/pytest -m "not slow" --numprocesses 2 --dist loadgroup

test-turn: install tools  ## One turn of the slow tests, which the commit or TURN=NAME chooses
	.ci/turn

test-slow: install tools  ## Failure, race and load drills, and installs in a clean environment
	.venv/bin/pytest -m slow

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

stack: install tools  ## The team's services and two workers, until Ctrl-C
	@$(STACK) up

credentials: install  ## Only the credentials and .env, for docker compose
	@$(STACK) credentials

rotate: install  ## New credentials, in force from the next start
	@$(STACK) rotate

backup: install tools  ## make backup TO=FOLDER
	@$(STACK) backup "$(TO)"

restore: install tools  ## make restore FROM=FOLDER, into an empty stack
	@$(STACK) restore "$(FROM)"

install: .venv/installed
tools: .tools/installed

.venv/installed: pyproject.toml constraints.txt
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable ".[stack,dev]"
	@# On every core, and without the packages' own tests. Like pip, it passes over files meant for another Python.
	.venv/bin/python -W ignore -m compileall -qq -j0 -x '/tests/' .venv/lib || true
	touch $@

.tools/installed:
	@command -v micromamba >/dev/null || { \
	    echo "micromamba is not on the PATH. It installs $(TOOLS) from conda-forge, which the tests"; \
	    echo "and the team stack need. Install it (for example, brew install micromamba), then run make again."; \
	    echo "make demo works without it."; exit 1; } >&2
	rm -rf .tools
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge $(TOOLS)
	touch $@
