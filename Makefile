VERSION := 0.1.0
BUILD ?= build
MAKEFLAGS += -j$(shell nproc) --no-print-directory

PACKAGES := build-essential binutils pkg-config curl sqlite3 check clang-format clang-tidy \
	shellcheck valgrind libmicrohttpd-dev libjansson-dev libpfm4-dev libzydis-dev libsqlite3-dev \
	libseccomp-dev libcurl4-openssl-dev libsodium-dev libinih-dev libhwloc-dev libelf-dev \
	libiberty-dev libjemalloc-dev clang-14 libclang-rt-14-dev \
	libsystemd-dev systemd help2man debhelper \
	libyaml-dev llvm-19 libbenchmark-tools python3-scipy python3-jsonschema \
	python3-typeshed flake8 mypy openssl nats-server libnats-dev

# For the web page. A Node.js from elsewhere brings its own npm, which conflicts with Debian's.
PACKAGES += libjs-chart.js chromium chromium-driver $(if $(shell command -v npm),,npm)

# The yardsticks of `make bench`.
BENCH_PACKAGES := libbenchmark-dev llvm-19

CFLAGS ?= -O2 -g
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -DSNIPBENCH_VERSION='"$(VERSION)"' \
	-DBUILD_DIR='"$(BUILD)"'
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Werror
STRICT := $(WARNINGS) -Wconversion -Wmissing-prototypes -Wformat=2 -Wvla
HARDENING := -fstack-protector-strong -D_FORTIFY_SOURCE=2

PROTO_LIBS := -ljansson -lsodium -lm
DAEMON_LIBS := -lnats -lyaml -lsystemd -lelf -lmicrohttpd -lsqlite3 -lZydis -lpfm -lseccomp -lhwloc -linih $(PROTO_LIBS) -pthread
# Sanitizers bring their own.
ALLOCATOR := $(if $(findstring -fsanitize,$(CFLAGS)),,-ljemalloc)
CLIENT_LIBS := -lcurl $(PROTO_LIBS)
TEST_LIBS = $(shell pkg-config --libs check) -lcurl $(DAEMON_LIBS)

sources = $(sort $(wildcard $(addsuffix /*.c,$(1))))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
programs = $(patsubst %.c,$(BUILD)/%,$(call sources,$(1)))

PROTO := $(call sources,proto)
DAEMON := $(filter-out daemon/main.c,$(call sources,daemon daemon/* daemon/code/forms daemon/measure/count))
CLIENT := $(call sources,client)
TESTS := $(call programs,tests/unit tests/api)
BENCHES := $(call programs,tests/bench)

.PHONY: all setup setup-bench demo run test test-sanitized test-threads bench lint format clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/snipbenchd $(BUILD)/snipbench

# `make setup test` must install before it compiles.
ifneq ($(filter setup setup-bench,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
setup-bench: PACKAGES += $(BENCH_PACKAGES)
setup setup-bench:
	$(SUDO) apt-get update -qq
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
		$(PACKAGES)
	$(INSTALL_WEB_TOOLS) || echo "Only make lint needs these tools, and it will try again."

# ---- Programs

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(if $(filter tests/%,$<),$(WARNINGS),$(STRICT)) $(HARDENING) $(CFLAGS) \
		-MMD -MP -c $< -o $@

$(call objects,daemon/store/migrate.c): $(wildcard schema/*.sql)
$(call objects,daemon/http/service.c): proto/openapi.json

$(BUILD)/daemon.a: $(call objects,$(DAEMON) $(PROTO))
	$(RM) $@
	$(AR) qcsT $@ $^

$(BUILD)/snipbenchd: $(call objects,daemon/main.c) $(BUILD)/daemon.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(ALLOCATOR) $(DAEMON_LIBS) -o $@

$(BUILD)/snipbench: $(call objects,$(CLIENT) $(PROTO))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CLIENT_LIBS) -o $@

# The runner has no C library and no sanitizer, and the daemon embeds it.
RUNNER := $(wildcard daemon/sandbox/runner/*.[cS] daemon/measure/child/*.[cS]) \
	$(addprefix daemon/measure/,layout.c mapping.c statistics.c verdict.c)
RUNNER_FLAGS := -O2 -g -fPIE -fvisibility=hidden -fno-stack-protector -fcf-protection=none \
	-fno-math-errno -fno-asynchronous-unwind-tables -U_FORTIFY_SOURCE

$(addprefix $(BUILD)/runner/daemon/measure/child/,meter.c.o pass.c.o): \
	RUNNER_FLAGS += -mgeneral-regs-only

$(BUILD)/runner/%.o: %
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(STRICT) $(RUNNER_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/runner/runner: daemon/sandbox/runner/runner.ld $(RUNNER:%=$(BUILD)/runner/%.o)
	$(CC) -static -nostdlib -s -Wl,--build-id=none,--no-relax -T $^ -o $@

$(BUILD)/obj/daemon/sandbox/runner.o: $(BUILD)/runner/runner

# The daemon embeds the linker too. Sanitizers cannot start within its limits.
$(BUILD)/linker/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(STRICT) -O2 -fstack-protector-strong -ffunction-sections -MMD -MP -c $< -o $@

$(BUILD)/linker/linker: $(patsubst %.c,$(BUILD)/linker/%.o,$(call sources,daemon/code/linker) \
		proto/spelling.c)
	$(CC) -s -Wl,--gc-sections $^ -lelf -lZydis -liberty -ljansson -o $@

# What the linker adds to each object, once for each size of vector, with the compiler's helpers.
PROVIDED_HELPERS := popcountdi2 clrsbdi2 divti3 udivti3 modti3 umodti3 divmodti4 udivmodti4 \
	floattidf floattisf floatuntidf floatuntisf fixdfti fixsfti fixunsdfti fixunssfti \
	mulsc3 muldc3 divsc3 divdc3 powisf2 powidf2 mulxc3 divxc3 powixf2 \
	addtf3 subtf3 multf3 divtf3 eqtf2 getf2 letf2 unordtf2 extendsftf2 extenddftf2 trunctfsf2 \
	trunctfdf2 floatsitf floatditf floatunsitf floatunditf fixtfsi fixtfdi fixunstfsi fixunstfdi \
	extendhfsf2 extendhfdf2 truncsfhf2 truncdfhf2
PROVIDED_FLAGS_32 := -mavx2 -mbmi -mbmi2
PROVIDED_FLAGS_64 := $(PROVIDED_FLAGS_32) -mavx512bw -mavx512vl

$(BUILD)/linker/provided-%.o: $(call sources,daemon/code/linker/provided)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(STRICT) -O2 -ffreestanding -fno-tree-loop-distribute-patterns \
		-fno-stack-protector -fcf-protection=none -U_FORTIFY_SOURCE -falign-functions=64 \
		-falign-loops=32 -DWIDTH=$* $(PROVIDED_FLAGS_$*) -r -nostdlib -Wl,-S $^ \
		$(PROVIDED_HELPERS:%=-u __%) -lgcc -o $@

$(BUILD)/linker/daemon/code/linker/main.o: $(patsubst %,$(BUILD)/linker/provided-%.o,16 32 64)
$(BUILD)/obj/daemon/code/object.o: $(BUILD)/linker/linker

# And the library that makes GNU as a prototype of itself.
$(BUILD)/preload/prototype.so: daemon/sandbox/preload/prototype.c daemon/sandbox/spawn_child.c \
		$(wildcard daemon/sandbox/preload/*.h daemon/sandbox/spawn*.h)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(STRICT) -O2 -shared -fPIC -fvisibility=hidden -s -Wl,-z,now,-z,noseparate-code \
		$(filter %.c,$^) -o $@

$(BUILD)/obj/daemon/sandbox/prototype.o: $(BUILD)/preload/prototype.so

demo: all
	@client/demo.sh $(BUILD)

run: $(BUILD)/snipbenchd
	$< --db $(BUILD)/snipbench.db

# ---- Tests and benchmarks: each file of tests/unit, tests/api and tests/bench is one program.

$(BUILD)/support.a: $(call objects,$(call sources,tests/support))
	$(RM) $@
	$(AR) qcsT $@ $^

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(BUILD)/support.a $(BUILD)/daemon.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(TEST_LIBS) -o $@

$(BUILD)/tests/api/mishaps $(BUILD)/tests/bench/mishaps: | $(BUILD)/failing_disk.so

$(BUILD)/failing_disk.so: tests/preload/failing_disk.c tests/support/disk.h
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -shared -fPIC $< -o $@

# One at a time, since they measure. All run, whichever fails. $(2) is a last check.
run_each = @status=0; for program in $(1); do $$program || status=1; done; $(2) exit $$status

test: all $(TESTS)
	$(call run_each,$(TESTS))

test-sanitized:
	$(MAKE) test BUILD=$(BUILD)/sanitized HARDENING= \
		CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all'

# Only the daemon has ThreadSanitizer. Its reports go to files, since tests kill some daemons.
THREADS := $(abspath $(BUILD))/threads
THREAD_TESTS := $(filter-out %/install,$(call programs,tests/api))

test-threads: export CK_TIMEOUT_MULTIPLIER := 3
test-threads: export TESTED_DAEMON := $(THREADS)/snipbenchd
test-threads: export TSAN_OPTIONS := log_path=$(THREADS)/report atexit_sleep_ms=0
test-threads: all $(THREAD_TESTS)
	$(MAKE) $(BUILD)/threads/snipbenchd BUILD=$(BUILD)/threads HARDENING= \
		CFLAGS='-O1 -g -fsanitize=thread'
	@$(RM) $(THREADS)/report.*
	$(call run_each,$(THREAD_TESTS),! cat $(THREADS)/report.* 2>/dev/null &&)

bench: all $(BENCHES)
	$(call run_each,$(BENCHES))

include tests/fuzz/fuzz.mk
include systemd/install.mk
include client/web/web.mk

# ---- Lint

C_FILES := $(sort $(shell find $(wildcard daemon client proto tests) -name '*.[ch]'))
PYTHON_FILES := $(shell find tests -name '*.py')
SCRIPTS := .ci/run $(shell find client systemd tests -name '*.sh' -o -name '*.bash')

$(BUILD)/lint/%.ok: %.c .clang-tidy
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	clang-tidy --quiet $< -- $(LANGUAGE) -fno-caret-diagnostics
	@touch $@

lint: $(patsubst %.c,$(BUILD)/lint/%.ok,$(filter %.c,$(C_FILES)))
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck $(SCRIPTS)
	flake8 --max-line-length 100 $(PYTHON_FILES)
	mypy --strict --cache-dir $(BUILD)/lint/mypy $(PYTHON_FILES)

format:
	clang-format -i $(C_FILES)

clean:
	$(RM) -r $(BUILD)

-include $(shell find $(wildcard $(BUILD)/obj $(BUILD)/lint $(BUILD)/runner $(BUILD)/linker $(FUZZ)/obj) /dev/null -name '*.d')
