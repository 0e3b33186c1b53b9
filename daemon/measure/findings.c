#include "daemon/measure/findings.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

/* Far above any real value, and far enough below FLT_MAX for sums and squares. */
#define LARGEST_NUMBER 1e15F

static bool is_sane(float number)
{
    return fabsf(number) < LARGEST_NUMBER;
}

static bool is_valid_report(const struct plan *plan, const struct report *report)
{
    const struct shape *const shape = &report->shape;
    const struct fault *const fault = &report->fault;
    const struct plan_code *const faulted = fault->place == PLACE_INIT ? &plan->init : &plan->code;

    if (report->stage > STAGE_FINISHED || report->failed_step > SETUP_CONFINEMENT ||
        fault->place > PLACE_HARNESS || fault->refusal > REFUSAL_WALK ||
        fault->offset >= faulted->bytes.count || report->start >= plan->start_count ||
        report->page_count > plan->pages.count ||
        report->sample_count > (plan->once ? 0 : plan->samples.count))
        return false;
    if (!report->sample_count)
        return plan->once || report->stage != STAGE_FINISHED;
    return shape->short_copies <= plan->unroll && shape->long_copies <= 2 * plan->unroll &&
           shape->short_copies < shape->long_copies && shape->loops && shape->passes &&
           is_sane(report->single_cycles);
}

static bool are_valid_arrays(const struct plan *plan, const struct findings *findings)
{
    bool valid = true;

    for (uint32_t i = 0; i < findings->report.sample_count; i++) {
        const struct sample *const sample = &findings->samples[i];
        valid &= is_sane(sample->cycles) && is_sane(sample->average) && is_sane(sample->ticks) &&
                 is_sane(sample->mismatch) && is_sane(sample->probe);
    }
    for (uint32_t i = 0; i < plan->events.count; i++) {
        const struct count *const count = &findings->counts[i];
        valid &= count->state <= COUNT_READ && count->sample_count <= MAX_COUNT_SAMPLES &&
                 (count->state != COUNT_READ || count->sample_count);
        for (uint32_t k = 0; valid && k < count->sample_count; k++)
            valid &= is_sane(count->samples[k]);
    }
    return valid;
}

static bool read_into(int fd, struct span span, void *out, size_t size)
{
    return out && (!size || pread(fd, out, size, span.offset) == (ssize_t)size);
}

bool findings_read(const struct plan *plan, int memory_fd, struct findings *out, struct error *err)
{
    const struct report *const report = &out->report;

    *out = (struct findings){0};
    if (!read_into(memory_fd, plan->report, &out->report, sizeof out->report))
        return error_system(err, "read the sandbox's report");
    if (is_valid_report(plan, report)) {
        const size_t samples_size = report->sample_count * sizeof *out->samples;
        const size_t pages_size = report->page_count * sizeof *out->pages;
        const size_t counts_size = plan->events.count * sizeof *out->counts;

        out->samples = malloc(samples_size + 1);
        out->pages = malloc(pages_size + 1);
        out->counts = malloc(counts_size + 1);
        out->memory.size = report->stage == STAGE_FINISHED ? plan->read_bytes.count : 0;
        out->memory.data = malloc(out->memory.size + 1);
        if (!read_into(memory_fd, plan->read_bytes, out->memory.data, out->memory.size) ||
            !read_into(memory_fd, plan->samples, out->samples, samples_size) ||
            !read_into(memory_fd, plan->pages, out->pages, pages_size) ||
            !read_into(memory_fd, plan->counts, out->counts, counts_size))
            return error_system(err, "read the sandbox's samples");
        out->valid = are_valid_arrays(plan, out);
    }
    if (!out->valid)
        findings_free(out);
    return true;
}

void findings_free(struct findings *findings)
{
    free(findings->samples);
    free(findings->pages);
    free(findings->counts);
    free(findings->memory.data);
    *findings = (struct findings){0};
}
