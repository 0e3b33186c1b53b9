#include "tests/fuzz/support/child.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/measure/report.h"
#include "daemon/sandbox/runner.h"

enum { USUAL_SAMPLES = 21, MOST_SAMPLES = 200, READ_WORDS = 1024 };

struct input child_script = {(const uint8_t *)"", 0};
bool child_blamed_daemon;

/* The parts of the shared memory that the daemon reads back, as far as a script can reach. */
struct answer {
    struct report report;
    struct sample samples[MOST_SAMPLES];
    struct count counts[4];
    uint64_t pages[16];
    uint64_t read_words[READ_WORDS];
};

/* What a script can overwrite. */
static const struct {
    size_t offset, size;
} fields[] = {
#define FIELD(name)                                                                                \
    {                                                                                              \
        offsetof(struct answer, name), sizeof((struct answer *)0)->name                            \
    }
    FIELD(report),
    FIELD(report.stage),
    FIELD(report.fault),
    FIELD(report.fault.signal),
    FIELD(report.fault.trap),
    FIELD(report.fault.offset),
    FIELD(report.fault.address),
    FIELD(report.fault.rip),
    FIELD(report.shape),
    FIELD(report.sample_count),
    FIELD(report.page_count),
    FIELD(report.final),
    FIELD(samples),
    FIELD(counts),
    FIELD(pages),
    FIELD(read_words),
};

static void answer_honestly(const struct plan *plan, uint8_t cycles, struct answer *out)
{
    const struct sample sample = {cycles, cycles, cycles, .probe = 0.125F};

    *out = (struct answer){.report = {.stage = STAGE_FINISHED}};
    /* In mode count these are the counters, of which some must not be zero. */
    for (size_t i = 0; i < MIN_OF(plan->read_bytes.count / sizeof(uint64_t), READ_WORDS); i++)
        out->read_words[i] = 1;
    if (plan->once)
        return;
    out->report.shape = (struct shape){plan->unroll, 2 * plan->unroll, .loops = 1000, .passes = 1};
    out->report.single_cycles = cycles;
    out->report.sample_count = MIN_OF(plan->fixed_samples ?: USUAL_SAMPLES, MOST_SAMPLES);
    for (size_t i = 0; i < COUNT_OF(out->samples); i++)
        out->samples[i] = sample;
    for (size_t i = 0; i < COUNT_OF(out->counts); i++)
        out->counts[i] = (struct count){COUNT_READ, .total = 1, .sample_count = 1, .samples = {1}};
}

static void fault(struct report *report)
{
    report->stage = STAGE_FAULTED;
    report->fault.signal = fuzz_byte(&child_script) % 32;
    report->fault.trap = fuzz_byte(&child_script) % 32;
    report->fault.offset = fuzz_byte(&child_script);
    report->fault.code = fuzz_byte(&child_script);
}

/* One value, in one place or in each sample from there on. */
static void edit(struct answer *answer)
{
    const uint8_t choice = fuzz_byte(&child_script);
    const size_t start = fields[choice % COUNT_OF(fields)].offset;
    const size_t size = fields[choice % COUNT_OF(fields)].size;
    const size_t width = choice & 0x40 ? sizeof(uint64_t) : sizeof(uint32_t);
    const size_t step = choice & 0x80 ? sizeof(struct sample) : size;
    uint8_t value[sizeof(uint64_t)];
    size_t at = fuzz_byte(&child_script) * sizeof(uint32_t) % size;

    fuzz_take(&child_script, value, width);
    for (; at < size; at += step)
        memcpy((uint8_t *)answer + start + at, value, MIN_OF(width, size - at));
}

/* A byte holds the way to end, whether to fault, and the number of edits. */
static struct ticket_reply follow_script(const struct plan *plan, struct answer *out)
{
    static const enum ticket_event events[] = {TICKET_EXITED, TICKET_EXITED, TICKET_SIGNALED,
                                               TICKET_TIMED_OUT};
    const uint8_t conduct = fuzz_byte(&child_script);
    struct ticket_reply end = {events[conduct >> 6], 0};

    answer_honestly(plan, 1 + fuzz_byte(&child_script), out);
    if (conduct >> 6)
        end.detail = 1 + fuzz_byte(&child_script) % (NSIG - 1);
    if (conduct & 0x20)
        fault(&out->report);
    for (int i = 0; i < (conduct & 0x0f); i++)
        edit(out);
    child_blamed_daemon |= out->report.stage <= STAGE_SETUP_FAILED ||
                           (end.event == TICKET_SIGNALED && end.detail == SIGKILL);
    return end;
}

static void put(int fd, struct span span, size_t item_size, const void *items, size_t size)
{
    EXPECT(pwrite(fd, items, MIN_OF(size, span.count * item_size), span.offset) >= 0, "%m");
}

/* The real child trusts its plan. */
static void check_plan(const struct run_request *request)
{
    const struct plan *const plan = request->input;
    const struct plan_code *const codes[] = {&plan->code, &plan->init};

    EXPECT(request->input_size <= request->memory_size &&
               request->memory_size <= SANDBOX_END_ADDRESS - SANDBOX_SHARED_ADDRESS,
           "%zu of %zu bytes", request->input_size, request->memory_size);
    EXPECT(plan->unroll && plan->start_count && plan->start_count <= MAX_STARTS, "%u, %u",
           plan->unroll, plan->start_count);
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        const struct fixup *const fixups = PLAN_ARRAY(plan, struct fixup, codes[i]->fixups);

        for (uint32_t k = 0; k < codes[i]->fixups.count; k++)
            EXPECT(fixups[k].offset + sizeof(int32_t) <= fixups[k].next_instruction &&
                       fixups[k].next_instruction <= codes[i]->bytes.count,
                   "a fixup at %u", fixups[k].offset);
    }
}

bool runner_run(struct runner *runner, const struct run_request *request,
                const struct run_control *control, struct run_outcome *out, struct error *err)
{
    const struct plan *const plan = request->input;
    const int fd = memfd_create("report", MFD_CLOEXEC);
    struct answer answer;

    (void)runner;
    (void)control;
    (void)err;
    check_plan(request);
    EXPECT(!ftruncate(fd, (off_t)request->memory_size), "%m");
    *out = (struct run_outcome){follow_script(plan, &answer), fd};
    put(fd, plan->report, sizeof answer.report, &answer.report, sizeof answer.report);
    put(fd, plan->samples, sizeof *answer.samples, answer.samples, sizeof answer.samples);
    put(fd, plan->counts, sizeof *answer.counts, answer.counts, sizeof answer.counts);
    put(fd, plan->pages, sizeof *answer.pages, answer.pages, sizeof answer.pages);
    put(fd, plan->read_bytes, 1, answer.read_words, sizeof answer.read_words);
    return true;
}

bool runner_lend_core(struct runner *runner, const struct run_control *control,
                      void (*work)(void *context), void *context, struct error *err)
{
    (void)runner;
    (void)control;
    (void)work;
    (void)context;
    return error_set(err, ERROR_CANCELLED, "nothing is timed here");
}

struct runner *runner_create(int32_t cpu, struct error *err)
{
    (void)cpu;
    (void)err;
    return malloc(1);
}

void runner_destroy(struct runner *runner)
{
    free(runner);
}
