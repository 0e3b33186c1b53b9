/* Follows branches and addresses, an instruction at a time, so that neither the object's other
 * functions nor the handlers of exceptions that nothing can throw count against a function. */
#include <Zydis/Zydis.h>
#include <string.h>

#include "daemon/code/linker/program.h"
#include "daemon/measure/address_map.h"
#include "proto/macros.h"

enum { MAX_NAMED = 6 };

struct walk {
    struct program *program;
    ZydisDecoder decoder;
    bool *seen_bytes, *seen_pieces; /* of the code; and all pieces */
    uint32_t *pending;              /* addresses */
    size_t pending_count;

    const struct reference *obstacles[MAX_NAMED]; /* with different symbols */
    size_t obstacle_count;
};

static struct walk begin_walk(struct program *program)
{
    const size_t code_size = program->header.segments[SEGMENT_CODE].size;
    struct walk walk = {
        program,
        .seen_bytes = allocate(code_size, sizeof(bool)),
        .seen_pieces = allocate(program->piece_count, sizeof(bool)),
        .pending = allocate(code_size + program->piece_count, sizeof(uint32_t)),
    };

    ZydisDecoderInit(&walk.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return walk;
}

static void reach(struct walk *walk, uint64_t address)
{
    const struct piece *const piece = pieces_at(walk->program, address);

    if (!piece)
        return;
    bool *const seen_piece = &walk->seen_pieces[piece - walk->program->pieces];
    bool *const seen =
        section_is_code(piece->section) ? &walk->seen_bytes[address - IMAGE_ADDRESS] : seen_piece;
    if (!*seen)
        walk->pending[walk->pending_count++] = (uint32_t)address;
    *seen = *seen_piece = true;
}

/* Every class with virtual functions leads to these, whether or not they are used. A call that does
 * use one faults at its address, and is refused then. */
static bool comes_with_classes(const char *name)
{
    return !strncmp(name, "_ZTVN10__cxxabiv1", 17) || !strcmp(name, "__cxa_pure_virtual") ||
           !strncmp(name, "_ZdlPv", 6);
}

static void note_obstacle(struct walk *walk, const struct reference *reference)
{
    if (comes_with_classes(reference->symbol->name))
        return;
    for (size_t i = 0; i < walk->obstacle_count; i++)
        if (walk->obstacles[i]->symbol == reference->symbol)
            return;
    if (walk->obstacle_count < MAX_NAMED)
        walk->obstacles[walk->obstacle_count++] = reference;
}

/* An address that is indexed from can lie before its array, and even before its section. */
static void follow(struct walk *walk, const struct reference *reference, uint64_t referent)
{
    const struct section *const section = reference->symbol->section;

    if (reference->symbol->missing || reference->refused_type)
        note_obstacle(walk, reference);
    else if (!section || referent < section->address + section->header.sh_size)
        reach(walk, section ? MAX_OF(referent, section->address) : referent);
}

static const struct reference *first_reference(const struct program *program, uint64_t address)
{
    size_t low = 0, high = program->reference_count;

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (program->references[middle].relocation.place < address)
            low = middle + 1;
        else
            high = middle;
    }
    return &program->references[low];
}

static bool lies_before(const struct program *program, const struct reference *reference,
                        uint64_t end)
{
    return reference < program->references + program->reference_count &&
           reference->relocation.place < end;
}

/* Where a branch or a RIP-relative operand leads; 0 if there is neither. */
static uint64_t relative_target(const ZydisDecodedInstruction *info, uint64_t end)
{
    if (info->raw.imm[0].is_relative)
        return end + (uint64_t)info->raw.imm[0].value.s;
    return info->attributes & ZYDIS_ATTRIB_IS_RELATIVE ? end + (uint64_t)info->raw.disp.value : 0;
}

static void visit_instruction(struct walk *walk, const struct piece *piece, uint64_t address)
{
    const uint64_t piece_end = piece->address + piece->size;
    ZydisDecodedInstruction info;

    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&walk->decoder, NULL,
                                                  place_bytes_at(walk->program, address),
                                                  piece_end - address, &info)))
        return;
    const uint64_t end = address + info.length, target = relative_target(&info, end);
    const struct reference *reference = first_reference(walk->program, address);
    bool goes_on = end < piece_end && info.meta.category != ZYDIS_CATEGORY_RET &&
                   info.mnemonic != ZYDIS_MNEMONIC_JMP && info.mnemonic != ZYDIS_MNEMONIC_UD2;

    if (!lies_before(walk->program, reference, end) &&
        (info.raw.imm[0].is_relative || info.mnemonic == ZYDIS_MNEMONIC_LEA))
        reach(walk, target);
    for (; lies_before(walk->program, reference, end); reference++) {
        const bool is_direct = reference->referent == reference->relocation.target &&
                               reference->relocation.kind == RELOCATION_RELATIVE;

        follow(walk, reference, is_direct && target ? target : reference->referent);
        goes_on &= info.mnemonic != ZYDIS_MNEMONIC_CALL ||
                   strcmp(reference->symbol->name, "__stack_chk_fail") != 0;
    }
    if (goes_on)
        reach(walk, end);
}

static void finish_walk(struct walk *walk)
{
    while (walk->pending_count) {
        const uint64_t address = walk->pending[--walk->pending_count];
        const struct piece *const piece = pieces_at(walk->program, address);

        if (section_is_code(piece->section)) {
            visit_instruction(walk, piece, address);
            continue;
        }
        for (const struct reference *at = first_reference(walk->program, piece->address);
             lies_before(walk->program, at, piece->address + piece->size); at++)
            follow(walk, at, at->referent);
    }
}

static const char *name_of(const struct piece *piece)
{
    return piece->symbol ? names_plain(piece->symbol->name) : piece->section->name;
}

static const char *cure_for(const char *name)
{
    static const struct {
        const char *prefix, *cure;
    } cures[] = {
        {"sqrt", "-fno-math-errno makes a square root one instruction"},
        {"__assert_fail", "compile with -DNDEBUG"},
        {"__asan_", "compile without -fsanitize"},
        {"__ubsan_", "compile without -fsanitize"},
        {"__tsan_", "compile without -fsanitize"},
        {"__gcov", "compile without --coverage"},
        {"mcount", "compile without -pg"},
        {"malloc", "there is no heap, so pass memory as a buffer"},
        {"calloc", "there is no heap, so pass memory as a buffer"},
        {"_Zn", "there is no heap, so pass memory as a buffer"},
    };

    for (size_t i = 0; i < COUNT_OF(cures); i++)
        if (!strncmp(name, cures[i].prefix, strlen(cures[i].prefix)))
            return cures[i].cure;
    return NULL;
}

static char *describe_obstacles(const struct walk *walk)
{
    const struct reference *const first = walk->obstacles[0];
    const struct piece *const user = pieces_at(walk->program, first->relocation.place);
    const char *const entry = names_plain(walk->program->entry->name);
    const char *names = "", *cure = NULL;

    if (!first->symbol->missing)
        return format_text("`%.100s` refers to `%.100s` by a relocation, %s, that is not supported "
                           "or does not reach; compile with the default code model and TLS dialect",
                           name_of(user), names_plain(first->symbol->name),
                           relocate_type_name(first->refused_type));
    if (symbol_is(first->symbol, STT_GNU_IFUNC))
        return format_text("`%.100s` uses `%.100s`, which is chosen at load time among several "
                           "versions (ifunc); use one of them",
                           name_of(user), names_plain(first->symbol->name));
    for (size_t i = 0; i < walk->obstacle_count && strlen(names) < 120; i++) {
        const struct symbol *const symbol = walk->obstacles[i]->symbol;

        if (symbol->missing)
            names = format_text("%s%s`%.80s`", names, i ? ", " : "", names_plain(symbol->name));
        cure = cure ? cure : cure_for(symbol->name);
    }
    return format_text(
        "`%.60s` can reach %s%s, which the object does not define; %s", entry, names,
        user->symbol == walk->program->entry ? "" : format_text(" (in `%.60s`)", name_of(user)),
        cure ? cure : "no library is linked, so add the definition, or join objects with `ld -r`");
}

static bool lists_constructors(const struct section *section)
{
    return section &&
           (section->header.sh_type == SHT_INIT_ARRAY ||
            section->header.sh_type == SHT_PREINIT_ARRAY || !strncmp(section->name, ".ctors", 6));
}

/* The variable that <iostream> adds, which a pointer to the end of its neighbour seems to use. */
static bool is_stream_guard(const struct piece *piece)
{
    return piece->symbol && !strcmp(piece->symbol->name, "_ZStL8__ioinit");
}

/* Constructors are not run, since most call the C++ library. That matters only to a function that
 * shares a variable with one. */
static char *check_constructors(struct program *program)
{
    struct walk walk = begin_walk(program);

    for (size_t i = 0; i < program->piece_count; i++)
        if (lists_constructors(program->pieces[i].section))
            reach(&walk, program->pieces[i].address);
    finish_walk(&walk);
    for (size_t i = 0; i < program->piece_count; i++) {
        const struct piece *const piece = &program->pieces[i];

        if (walk.seen_pieces[i] && piece->reached && !is_stream_guard(piece) &&
            piece->address >= program->header.segments[SEGMENT_DATA].address)
            return format_text(
                "`%.100s` uses `%.100s`, which a static constructor may set, and constructors are "
                "not run; make it constexpr, or a static variable inside the function",
                names_plain(program->entry->name), name_of(piece));
    }
    return NULL;
}

void reach_from_entry(struct program *program)
{
    struct walk walk = begin_walk(program);

    reach(&walk, program->entry->address);
    finish_walk(&walk);
    for (size_t i = 0; i < program->piece_count; i++)
        program->pieces[i].reached = walk.seen_pieces[i];
    program->problem =
        walk.obstacle_count ? describe_obstacles(&walk) : check_constructors(program);
}
