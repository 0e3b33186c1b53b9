/* Compiled without vector registers: from XRSTOR on, they hold the snippet's values. */
#include "daemon/measure/child/pass.h"

#include <asm/prctl.h>
#include <signal.h>
#include <string.h>

#include "daemon/measure/address_map.h"
#include "daemon/measure/child/child.h"
#include "daemon/measure/child/enter.h"
#include "daemon/measure/child/mappings.h"
#include "daemon/measure/child/memory.h"
#include "daemon/sandbox/runner/sys.h"

struct general_state enter_state;
struct fault pass_fault;

static struct {
    struct harness_control *control;
    const struct general_state *start;
    struct layout layout;
    struct shape shape;
    bool running;
    enum body_kind body; /* that is running */
} pass;

void pass_set_up(int shared_fd)
{
    const struct plan *const plan = child.plan;
    const uint64_t *const registers = plan->starts[0].state.registers;

    /* The code is written through another address, so a stray store faults and cannot change it. */
    int64_t status =
        SYS(mmap, plan->code_address, plan->code_capacity, PROT_READ | PROT_EXEC,
            MAP_SHARED | MAP_FIXED_NOREPLACE | MAP_POPULATE, shared_fd, plan->bodies.offset);
    if (status >= 0)
        status = SYS(mmap, plan->code_address + plan->code_capacity, PAGE_BYTES,
                     PROT_READ | PROT_WRITE, CONFINE_MMAP_FLAGS, -1);
    /* Every start has the same two bases. */
    if (status >= 0)
        status = SYS(arch_prctl, ARCH_SET_FS, registers[FS_BASE]);
    if (status >= 0)
        status = SYS(arch_prctl, ARCH_SET_GS, registers[GS_BASE]);
    if (status < 0)
        child_fail_setup(SETUP_CODE, status);

    pass.control = (struct harness_control *)layout_control_address(plan);
    *pass.control = (struct harness_control){
        .begin_timing = (uintptr_t)enter_begin_timing,
        .end_timing = (uintptr_t)enter_end_timing,
        .begin_init = (uintptr_t)enter_begin_init,
        .end_init = (uintptr_t)enter_end_init,
        .stand_in = plan->stand_in.entry,
    };
}

void pass_use_start(const struct general_state *start)
{
    pass.start = start;
}

void pass_use_shape(const struct shape *shape)
{
    const bool written = shape->long_copies == pass.shape.long_copies &&
                         shape->short_copies == pass.shape.short_copies &&
                         shape->placement == pass.shape.placement;

    pass.shape = *shape;
    if (written)
        return;
    layout_write(child.plan, shape, PLAN_ARRAY(child.plan, uint8_t, child.plan->bodies),
                 &pass.layout);
    enter_serialize();
}

static void load_other_registers(const struct plan *plan)
{
    const uint8_t *const image = PLAN_ARRAY(plan, const uint8_t, plan->fpu_image);

    if (plan->moves_segments)
        __asm__ volatile("wrfsbase %0; wrgsbase %1"
                         :
                         : "r"(pass.start->registers[FS_BASE]),
                           "r"(pass.start->registers[GS_BASE]));
    if (plan->fpu_image.count && plan->fpu_components)
        __asm__ volatile("xrstor64 (%0)" : : "r"(image), "a"(plan->fpu_components), "d"(0));
    else if (plan->fpu_image.count)
        __asm__ volatile("fxrstor64 (%0)" : : "r"(image));
}

static bool enter(enum body_kind kind)
{
    pass.body = kind;
    pass.control->loops_left = pass.shape.loops;
    pass.control->snippet_rsp = enter_state.registers[RSP];
    return enter_body(child.plan->code_address + pass.layout.bodies[kind].entry);
}

bool pass_run(enum body_kind kind)
{
    static const uint32_t default_mxcsr = 0x1f80;
    const struct plan *const plan = child.plan;

    memory_restore();
    if (plan->refills.count)
        mappings_refill(kind == BODY_LONG);
    enter_state = *pass.start;
    load_other_registers(plan);
    pass.running = true;
    const bool ended = (!plan->init.bytes.count || enter(BODY_INIT)) && enter(kind);
    pass.running = false;
    if (plan->fpu_image.count)
        __asm__ volatile("ldmxcsr %0" : : "m"(default_mxcsr));
    return ended;
}

bool pass_run_untimed(struct final_state *out)
{
    struct {
        _Alignas(16) uint32_t control_and_status;
        uint8_t tags, others[27], st[8][16], xmm[22][16];
    } saved;
    _Static_assert(sizeof saved == 512, "the layout of FXSAVE");

    pass.control->begin_timing = pass.control->begin_init;
    pass.control->end_timing = pass.control->end_init;
    const bool ended = pass_run(BODY_LONG);
    __asm__ volatile("fxsave64 %0" : "=m"(saved));
    out->general = enter_state;
    out->x87_tags = saved.tags;
    memcpy(out->st0, saved.st[0], sizeof out->st0);
    memcpy(out->xmm0, saved.xmm[0], sizeof out->xmm0);
    return ended;
}

void pass_run_or_fail(enum body_kind kind)
{
    if (!pass_run(kind))
        child_fail(&pass_fault);
}

void pass_locate(struct fault *fault)
{
    const struct plan *const plan = child.plan;
    const struct body *const body = &pass.layout.bodies[pass.body];
    const bool in_init = pass.body == BODY_INIT;
    const uint32_t size = in_init ? plan->init.bytes.count : plan->code.bytes.count;
    const uint64_t position = fault->rip - plan->code_address - body->start;

    if (!pass.running) {
        fault->place = PLACE_HARNESS;
    } else if (address_within(fault->rip, plan->stand_in.code.address, plan->stand_in.code.size)) {
        fault->place = PLACE_CODE;
    } else if (position > body->tail - body->start || !body->copies) {
        fault->place = PLACE_ELSEWHERE;
    } else {
        fault->place = in_init ? PLACE_INIT : PLACE_CODE;
        fault->offset = (uint32_t)(position % size);
        fault->repetition =
            (pass.shape.loops - pass.control->loops_left) * body->copies + position / size;
    }
}

bool pass_is_avoidable(const struct fault *fault)
{
    return (fault->signal == SIGSEGV || fault->signal == SIGBUS || fault->signal == SIGFPE) &&
           fault->place != PLACE_ELSEWHERE;
}
