PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-challengers test-docs test-freqtrade lint config pins

install: .venv/installed

demo: .venv/installed
	$(BIN)/pennant demo

# Some tests wait for a process or a thread, so two more workers than cores keep the cores busy.
test: .venv/installed-dev
	$(BIN)/pytest -q -n $$(($$(getconf _NPROCESSORS_ONLN) + 2)) --dist loadfile --no-loadscope-reorder \
		--ignore tests/challengers --ignore tests/docs --ignore tests/under_freqtrade

test-docs: .venv/installed-challengers
	$(BIN)/pytest -q -n auto tests/docs

test-challengers: .venv/installed-challengers
	$(BIN)/pytest -q -n auto tests/challengers

# In a network namespace that has only loopback, so that nothing can reach an exchange.
test-freqtrade: .venv/installed .venv-freqtrade/installed
	PYTHONPATH=src unshare -rn sh -c 'ip link set lo up && \
		.venv-freqtrade/bin/pytest -q --confcutdir tests/under_freqtrade tests/under_freqtrade'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd service/page && npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings

config: .venv/installed
	rm -f config.yaml
	$(BIN)/pennant init

# Writes the versions now installed as the pinned ones. XGBoost has another name on macOS, and
# torch's builds share a version.
pins: .venv/installed-challengers
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' \
		| awk -F== '/^xgboost(-cpu)?==/ { print "xgboost==" $$2; $$0 = "xgboost-cpu==" $$2 } 1' \
		> constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Pennant needs Python 3.11 or later")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[ccxt,dask,dev]'
	@touch $@ .venv/installed

# pip prefers torch's CPU build wherever it can see it: on Linux, add PyTorch's CPU index to pip's.
.venv/installed-challengers: .venv/installed-dev
	$(BIN)/pip install -q -c constraints.txt -e '.[rl,neural]'
	@touch $@

# freqtrade chooses its own versions of ccxt and much else.
.venv-freqtrade/installed:
	$(PYTHON) -m venv .venv-freqtrade
	.venv-freqtrade/bin/pip install -q freqtrade==2026.9 pytest==9.2.0
	@touch $@
