PYTHON ?= python3
VENV ?= .venv
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := $(VENV)/$(SCRIPTS)
# Timings use the BLAS kernels that suit the processor, whatever the shell has pinned.
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python

.PHONY: bench docs format lint test test-ecosystem test-installs perf speed scale leaderboard slates ope lastfm figures real-data theory

bench: $(VENV)/.installed
	$(BIN)/social-rec bench --env SocialRec-v0 --env SocialRecKarate-v0 --out results

docs: $(VENV)/.dev
	$(BIN)/python tools/stage_docs.py
	$(BIN)/zensical build --strict --clean

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyrefly check --python-interpreter-path $(BIN)/python
	$(BIN)/lint-imports

# The tests start many interpreters, each of which would compile the packages again if
# PYTHONDONTWRITEBYTECODE is set.
test: $(VENV)/.dev
	$(MAKE) --jobs 2 lint docs
	$(BIN)/python -m compileall -q social_rec_env agents tests/support
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

test-ecosystem: $(VENV)/.ecosystem
	$(BIN)/pytest -q -m ecosystem

test-installs: $(VENV)/.dev
	$(BIN)/python tests/project/installs.py

perf scale leaderboard slates ope figures theory: $(VENV)/.dev
	$(TIMED) benchmarks/$@.py

lastfm: $(VENV)/.ecosystem
	$(TIMED) benchmarks/lastfm.py

speed: $(VENV)/.dev
	$(TIMED) benchmarks/speed.py
	$(TIMED) benchmarks/release.py
	$(TIMED) benchmarks/solvers.py
	$(TIMED) benchmarks/arrivals.py
	$(TIMED) benchmarks/tracking.py
	$(TIMED) benchmarks/nonstationary_cost.py

real-data: $(VENV)/.dev
	$(TIMED) benchmarks/real_data.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

$(VENV)/.ecosystem: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --editable '.[sb3,minari,torch]'
	touch $@
