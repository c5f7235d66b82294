# Every target sets itself up, in .venv, from a bare Python of the version in .python-version.
PYTHON ?= python$(file <.python-version)
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install

# EXTRAS=test,oracle also tests the neural engine against transformers, and downloads its checkpoint.
EXTRAS ?= test

# make demo [PHOTOS=folder] [QUERY=class]
PHOTOS ?= demo/photos
QUERY ?= person

.PHONY: test test-benchmarks lint demo migration

# The tests start many processes, each of which would otherwise compile the sources again.
# They often wait for those, so three at a time keep two cores busy.
test: export PYTHONDONTWRITEBYTECODE :=
test: .venv/has-$(EXTRAS) node_modules
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

test-benchmarks:
	$(MAKE) test EXTRAS=test,oracle ARGS="-m benchmark"

lint: .venv/has-test .venv/has-lint node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# make migration NAME="what changes"
migration: .venv/has-test
	$(BIN)/python -m sightdb.migrations "$(NAME)"

demo: export SIGHTDB_HOME := $(CURDIR)/demo/store
demo: export SIGHTDB_DATABASE_URL :=
demo: .venv/has-demo demo/photos
	$(BIN)/sightdb index "$(PHOTOS)"
	$(BIN)/sightdb search "$(QUERY)" --sheet demo/sheet.png
	$(BIN)/sightdb sql "select class, count(*) from detections where confidence > 0.5 group by 1 order by 2 desc"
	@echo "The hits are drawn in demo/sheet.png."

demo/photos: | .venv/has-demo
	mkdir -p $@
	for photo in astronaut.png camera.png chelsea.png coffee.png motorcycle_left.png rocket.jpg; do \
		cp .venv/lib/python*/site-packages/skimage/data/$$photo $@; \
	done

.venv/has-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --quiet --editable '.[$*]'
	touch $@

# The page's linter, its type checker and axe-core.
node_modules: package-lock.json
	npm ci --silent
	touch $@
