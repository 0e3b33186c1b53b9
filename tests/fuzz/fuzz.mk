# Each file of tests/fuzz is one libFuzzer program. They link without daemon/sandbox, for which
# tests/fuzz/support stands in, so no input is ever executed.

FUZZ := $(BUILD)/fuzz
FUZZ_TARGETS := $(basename $(notdir $(call sources,tests/fuzz)))
FUZZ_CC := clang-14 -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_COVERAGE := -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth
fuzz_objects = $(patsubst %.c,$(FUZZ)/obj/%.o,$(1))

$(FUZZ)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(LANGUAGE) $(FUZZ_COVERAGE) $(FUZZ_RENAMES) -MMD -MP -c $< -o $@

$(FUZZ)/obj/tests/%.o: FUZZ_COVERAGE := $(WARNINGS) -Wno-missing-field-initializers
# Their threads would make coverage differ from run to run.
$(call fuzz_objects,$(filter-out %/id.c,$(call sources,daemon/store daemon/pool))): FUZZ_COVERAGE :=

# Tracing its inner loop would take half of the time.
$(call fuzz_objects,proto/spelling.c): FUZZ_COVERAGE :=

# The ordinary objects know which files they embed.
$(call fuzz_objects,$(shell grep -l EMBED_FILE $(DAEMON))): $(FUZZ)/obj/%.o: $(BUILD)/obj/%.o
$(call fuzz_objects,daemon/code/linker/main.c): $(BUILD)/linker/daemon/code/linker/main.o

# The linker is a program; tests/fuzz/object.c calls it as a function.
$(FUZZ)/obj/daemon/code/linker/%.o: \
	FUZZ_RENAMES := -Dmain=linker_main -Dexit=linker_exit -Dcalloc=linker_calloc

$(FUZZ)/all.a: $(call fuzz_objects,$(filter-out daemon/sandbox/%,$(DAEMON)) $(PROTO) \
		$(call sources,daemon/code/linker tests/fuzz/support) tests/support/quoted_json.c \
		$(addprefix client/,batch_file.c block_list.c input.c terminal.c))
	$(RM) $@
	$(AR) qcsT $@ $^

$(FUZZ_TARGETS:%=$(FUZZ)/%): $(FUZZ)/%: $(FUZZ)/obj/tests/fuzz/%.o $(FUZZ)/all.a
	$(FUZZ_CC) -fsanitize=fuzzer $^ $(DAEMON_LIBS) -liberty -o $@

# ---- Seeds and dictionaries

$(FUZZ)/made: tests/fuzz/make_seeds.sh $(wildcard tests/fuzz/seeds/*) \
		$(BUILD)/linker/linker
	$< $(BUILD)/linker/linker $@

$(call fuzz_objects,tests/fuzz/report.c): $(FUZZ)/made

# ---- Runs: a fixed number of inputs, or FUZZ_SECONDS of CPU time on a corpus that is kept.

# Compared values include addresses, which differ from run to run.
FUZZ_LENGTH := $(if $(FUZZ_SECONDS),-entropic_scale_per_exec_time=1,\
	-seed=1 -runs=2000 -use_cmp=0)
FUZZ_CORPUS = $(FUZZ)/$(if $(FUZZ_SECONDS),corpus,scratch)/$*

.PHONY: fuzz $(FUZZ_TARGETS:%=fuzz-%)
fuzz: $(FUZZ_TARGETS:%=fuzz-%)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: $(FUZZ)/% $(FUZZ)/made
	@$(RM) -r $(FUZZ)/scratch/$*
	@mkdir -p $(FUZZ_CORPUS)
	@FUZZ_SECONDS=$(FUZZ_SECONDS) $< $(FUZZ_LENGTH) \
		-timeout=0 -reload=0 -max_len=8192 -len_control=20 -close_fd_mask=2 \
		-print_funcs=0 -print_final_stats=1 \
		-artifact_prefix=$<- $(addprefix -dict=,$(wildcard $(FUZZ)/made/$*.dict)) \
		$(FUZZ_CORPUS) $(FUZZ)/made/$* 2>$<.log \
		|| { tail -n 80 $<.log; exit 1; }
	@echo "$*: $$(grep ' cov: ' $<.log | tail -n 1 | cut -d / -f 1)"
