#include <stdlib.h>
#include <string.h>

#include "proto/job.h"
#include "proto/macros.h"
#include "tests/support/quoted_json.h"
#include "tests/support/suite.h"

static bool parse(const char *quoted, struct job *job, struct error *err)
{
    json_t *const json = quoted_json(quoted);
    const bool ok = job_parse(json, job, err);

    json_decref(json);
    return ok;
}

static struct job accepted(const char *quoted)
{
    struct job job;
    struct error err;

    ck_assert_msg(parse(quoted, &job, &err), "%s: %s", quoted, err.message);
    return job;
}

START_TEST(defaults_leave_the_choices_open)
{
    struct job job = accepted("{'asm': 'nop', 'hex': null, 'unroll': null}");

    ck_assert(job.source == SOURCE_ASM && job.syntax == SYNTAX_DETECT && job.mode == MODE_CYCLES);
    ck_assert(!job.name && !job.labels && !job.init && !job.has_memory && !job.controls.unroll);
    ck_assert_int_eq(job.cpu, JOB_ANY_CPU);
    ck_assert_int_eq(job.controls.timeout_ms, 2000);
    job_free(&job);
}
END_TEST

START_TEST(every_field_reaches_its_member)
{
    struct job job = accepted(
        "{'hex': '90', 'name': 'n', 'labels': {'a': 'b'}, 'syntax': 'ATT', 'mode': 'uops',"
        "'init': 'cld', 'counters': ['x', 'y', 'x'], 'timeout_ms': 1e3, 'cpu': 0, 'unroll': 7,"
        "'loops': 9, 'repetition': 'min', 'code_address': '0x40000', 'alignment_offset': 33,"
        "'samples': 11, 'precision': 0.25, 'aggregate': 'mean', 'raw_samples': true,"
        "'harness': true, 'registers': {'rax': 1}, 'on': {'host': 'lab'},"
        "'memory': [{'address': '0x30000', 'size': 8, 'fill': 'a5 01'},"
        "           {'address': 196616, 'size': 4096}]}");
    const struct job_controls *const controls = &job.controls;
    const struct memory_region *const regions = job.memory.regions;

    ck_assert_uint_eq(json_object_size(job.json),
                      job_field_count - 7); /* one kind of code, and no function */
    ck_assert(job.source == SOURCE_HEX && job.syntax == SYNTAX_ATT && job.mode == MODE_UOPS);
    ck_assert(!strcmp(job.name, "n") && !strcmp(job.init, "cld") && job.labels && job.cpu == 0);
    ck_assert(job.on.kind == ON_HOST && !strcmp(job.on.name, "lab"));
    ck_assert(job.counter_count == 2 && !strcmp(job.counters[1], "y"));
    ck_assert(controls->timeout_ms == 1000 && controls->unroll == 7 && controls->loops == 9);
    ck_assert(controls->repetition == REPETITION_MIN && controls->aggregate == AGGREGATE_MEAN);
    ck_assert(controls->code_address == 0x40000 && controls->alignment_offset == 33);
    ck_assert(controls->samples == 11 && controls->precision == 0.25);
    ck_assert(controls->raw_samples && controls->harness && job.has_memory &&
              job.memory.count == 2);
    ck_assert_mem_eq(regions[0].fill.data, "\xa5\x01", 2);
    ck_assert(regions[1].address == 0x30008 && regions[1].backing == 1);
    ck_assert(regions[1].fill.size == 1 && !regions[1].fill.data[0]);
    job_free(&job);
}
END_TEST

#define NOP(fields) "{'asm': 'nop', " fields "}"

static const struct {
    const char *job, *pointer, *says;
} refusals[] = {
    {"[]", "", "JSON object"},
    {"{}", "/asm", "no code"},
    {"{'asm': 5}", "/asm", "a string"},
    {NOP("'hex': '90'"), "/hex", "only one"},
    {NOP("'regsiters': {}"), "/regsiters", "\"registers\""},
    {NOP("'timeout': 5"), "/timeout", "\"timeout_ms\""},
    {"{'ASM': 'nop'}", "/ASM", "\"asm\""},
    {NOP("'zebra': 5"), "/zebra", "unknown field"},
    {"{'instruction': ''}", "/instruction", "1 to"},
    {"{'instruction': 'nop', 'mode': 'count'}", "/mode", "asm"},
    {"{'instruction': 'div rcx', 'registers': {'rcx': 3}}", "/registers", "as asm"},
    {NOP("'mode': 'latency'"), "/mode", "as instruction"},
    {NOP("'syntax': 'nasm'"), "/syntax", "\"intel\", \"att\""},
    {NOP("'name': ''"), "/name", "1 to"},
    {NOP("'labels': {'build': 42}"), "/labels/build", "in quotes"},
    {NOP("'unroll': 0"), "/unroll", "from 1 to"},
    {NOP("'unroll': 1.5"), "/unroll", "whole"},
    {NOP("'loops': 4294967297"), "/loops", "from 1 to"},
    {NOP("'samples': '5'"), "/samples", "without quotes"},
    {NOP("'cpu': -1"), "/cpu", "from 0"},
    {NOP("'precision': 1"), "/precision", "0.01 is 1%"},
    {NOP("'harness': 1"), "/harness", "true or false"},
    {NOP("'alignment_offset': 4096"), "/alignment_offset", "4095"},
    {NOP("'code_address': '0x40010'"), "/code_address", "multiple"},
    {NOP("'code_address': 0"), "/code_address", "between"},
    {NOP("'repetition': 'duplicate', 'loops': 2"), "/loops", "no loop"},
    {NOP("'counters': 'cycles'"), "/counters", "list"},
    {NOP("'counters': ['a', 1]"), "/counters/1", "name"},
    {NOP("'registers': {'rip': 1}"), "/registers/rip", "not a register"},
    {NOP("'registers': {'xmm32': 1}"), "/registers/xmm32", "not a register"},
    {NOP("'registers': {'r7': 1}"), "/registers/r7", "not a register"},
    {NOP("'registers': {'al': 256}"), "/registers/al", "8 bits"},
    {NOP("'registers': {'al': -129}"), "/registers/al", "8 bits"},
    {NOP("'registers': {'rax': '0x10000000000000000'}"), "/registers/rax", "64 bits"},
    {NOP("'registers': {'rax': '10'}"), "/registers/rax", "decimal or hex"},
    {NOP("'registers': {'rax': '1_000'}"), "/registers/rax", "decimal or hex"},
    {NOP("'registers': {'k1': '0b1111'}"), "/registers/k1", "binary or hex"},
    {NOP("'registers': {'rax': '0x'}"), "/registers/rax", "not a hex"},
    {NOP("'registers': {'xmm0': 1.0}"), "/registers/xmm0", "integer"},
    {NOP("'registers': {'rax': 1, 'EAX': 1}"), "/registers/EAX", "rax already"},
    {NOP("'registers': {'xmm1': 1, 'zmm1': 1}"), "/registers/zmm1", "xmm1 already"},
    {NOP("'registers': {'st0': 1, 'mm5': 1}"), "/registers/mm5", "one kind"},
    {NOP("'registers': {'mxcsr': 65536}"), "/registers/mxcsr", "reserved"},
    {NOP("'registers': {'rflags': 256}"), "/registers/rflags", "0x100"},
    {NOP("'registers': {'fs_base': -1}"), "/registers/fs_base", "user address"},
    {NOP("'memory': [1]"), "/memory/0", "object"},
    {NOP("'memory': [{'size': 1}]"), "/memory/0/address", "integer"},
    {NOP("'memory': [{'address': -65536, 'size': 1}]"), "/memory/0/address", "positive"},
    {NOP("'memory': [{'address': 65536}]"), "/memory/0/size", "whole"},
    {NOP("'memory': [{'addr': 65536}]"), "/memory/0/addr", "unknown"},
    {NOP("'memory': [{'address': 0, 'size': 1}]"), "/memory/0", "between"},
    {NOP("'memory': [{'address': '0x7fffffffefff', 'size': 2}]"), "/memory/0", "between"},
    {NOP("'memory': [{'address': 65536, 'size': 1, 'fill': '0102'}]"), "/memory/0/fill", "fit"},
    {NOP("'memory': [{'address': 65536, 'size': 1, 'fill': ''}]"), "/memory/0/fill", "hex"},
    {NOP("'memory': [{'address': 65536, 'size': 9}, {'address': 65544, 'size': 1}]"), "/memory/1",
     "overlap"},
    {NOP("'memory': [{'address': 65536, 'size': 268435456}, {'address': '0x70000000', 'size': 1}]"),
     "/memory/1", "256 MiB"},
};

START_TEST(a_refusal_names_the_field_and_the_cure)
{
    struct job job;
    struct error err;

    ck_assert_msg(!parse(refusals[_i].job, &job, &err), "accepted %s", refusals[_i].job);
    ck_assert(err.code == ERROR_INVALID || err.code == ERROR_TOO_LARGE);
    ck_assert_str_eq(err.pointer, refusals[_i].pointer);
    ck_assert_msg(strstr(err.message, refusals[_i].says), "%s", err.message);
    ck_assert_msg(!err.pointer[0] || strstr(err.message, err.pointer + 1), "%s", err.message);
}
END_TEST

START_TEST(registers_of_every_class)
{
    struct job job = accepted(NOP(
        "'registers': {'RAX': -1, 'ecx': -1, 'dx': '0XBEEF', 'bh': 1, 'r15b': -128, '%r8': '-0x2',"
        "'sil': 255, 'r9': 'dead_beef', 'eflags': 582, 'mxcsr': '0x1F80', 'st(3)': "
        "'0x3fff8000000000000000',"
        "'xmm31': -1, 'ymm2': '00000010', 'k7': 15, 'gs_base': 65536}"));
    json_t *const actual = registers_to_json(&job.registers);
    json_t *const expected = quoted_json(
        "{'rax': '0xffffffffffffffff', 'ecx': '0xffffffff', 'dx': '0xbeef', 'bx': '0x100',"
        "'r15b': '0x80', 'r8': '0xfffffffffffffffe', 'sil': '0xff', 'r9': '0xdeadbeef',"
        "'eflags': '0x246', 'mxcsr': '0x1f80', 'st3': '0x3fff8000000000000000',"
        "'xmm31': '0xffffffffffffffffffffffffffffffff', 'ymm2': '0x10', 'k7': '0xf',"
        "'gs_base': '0x10000'}");

    ck_assert_msg(json_equal(actual, expected), "%s", json_dumps(actual, 0));
    ck_assert_int_eq(registers_find(&job.registers, REGISTER_GENERAL, 3)->bytes[1], 1);
    ck_assert_int_eq(registers_find(&job.registers, REGISTER_GENERAL, 1)->bytes[4], 0);
    ck_assert_ptr_null(registers_find(&job.registers, REGISTER_VECTOR, 0));
    json_decref(actual);
    json_decref(expected);
    job_free(&job);
}
END_TEST

START_TEST(any_register_value_can_be_replayed)
{
    static const struct register_value kinds[] = {
        {REGISTER_GENERAL, 16, 1, {0}}, {REGISTER_GENERAL, 16, 2, {0}},
        {REGISTER_GENERAL, 16, 4, {0}}, {REGISTER_GENERAL, 16, 8, {0}},
        {REGISTER_VECTOR, 32, 16, {0}}, {REGISTER_VECTOR, 32, 32, {0}},
        {REGISTER_VECTOR, 32, 64, {0}}, {REGISTER_X87, 8, 10, {0}},
        {REGISTER_MMX, 8, 8, {0}},      {REGISTER_MASK, 8, 8, {0}}};
    unsigned seed = 1;

    for (int round = 0; round < 2000; round++) {
        struct register_value value = kinds[rand_r(&seed) % COUNT_OF(kinds)];
        struct job job;
        struct error err;

        value.index = rand_r(&seed) % value.index;
        for (int i = rand_r(&seed) % (value.size + 1); i > 0; i--)
            value.bytes[i - 1] = rand_r(&seed);
        json_t *const json = json_pack("{ss so}", "hex", "90", "registers",
                                       registers_to_json(&(struct register_set){&value, 1}));

        ck_assert_msg(job_parse(json, &job, &err), "%s", err.message);
        const struct register_value *const found =
            registers_find(&job.registers, value.class, value.index);

        ck_assert(found && found->size == value.size);
        ck_assert_mem_eq(found->bytes, value.bytes, sizeof value.bytes);
        job_free(&job);
        json_decref(json);
    }
}
END_TEST

static const char *const hex_spellings[] = {
    "480fafc0",
    "48 0F AF C0\r\n",
    "0x480fafc0",
    "\\x48\\x0f\\xaf\\xc0",
    "{0x48, 0xf, 0XAF, 0xc0,}",
    "48,0f,af,c0",
    "\ufeff480f\n\nafc0",
    "48\u00a00f\taf:c0",
};

START_TEST(hex_as_people_type_it)
{
    struct bytes bytes;
    struct error err;

    ck_assert_msg(hex_parse_bytes(hex_spellings[_i], &bytes, &err), "%s", err.message);
    ck_assert_uint_eq(bytes.size, 4);
    ck_assert_mem_eq(bytes.data, "\x48\x0f\xaf\xc0", 4);
    free(bytes.data);
}
END_TEST

static const char *const bad_hex[] = {"909", "9 0", "90zz", "nop", "0x", "900x90", "4801d8,12"};

START_TEST(a_pointer_escapes_the_keys_that_users_choose)
{
    static const char *const cases[][3] = {
        {"{'hex': '90', 'labels': {'ci/~job': 1}}", "/labels/ci~1~0job", "labels/ci/~job: "},
        {"{'hex': '90', 'registers': {'~/': 1}}", "/registers/~0~1", "registers/~/: "},
        {"{'hex': '90', 'memory': [{'a/b': 1}]}", "/memory/0/a~1b", "memory/0/a/b: "},
        {"{'asm': 'ret', 'args': [{'buffer': {'/': 1}}]}", "/args/0/buffer/~1", "buffer//: "},
        {"{'a/b': 1}", "/a~1b", "a/b: "}};
    struct job job;
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert(!parse(cases[i][0], &job, &err));
        ck_assert_str_eq(err.pointer, cases[i][1]);
        ck_assert_ptr_nonnull(strstr(err.message, cases[i][2]));
    }
}
END_TEST

START_TEST(bad_hex_parses_so_that_it_can_fail_alone)
{
    json_t *const json = json_pack("{ss}", "hex", bad_hex[_i]);
    struct job job;
    struct error err;

    ck_assert(job_parse(json, &job, &err) && !job.code.size);
    ck_assert(!job_check_encoding(&job, &err));
    ck_assert_str_eq(err.pointer, "/hex");
    job_free(&job);
    json_decref(json);
}
END_TEST

START_TEST(fields_from_a_query)
{
    static const char *const query[][2] = {
        {"name", "12"},         {"unroll", "100"},           {"precision", "0.5"},
        {"harness", NULL},      {"raw_samples", "false"},    {"counters", "a,b"},
        {"label.commit", "42"}, {"labels.os", "x"},          {"registers.rax", "0x31"},
        {"register.rbx", "10"}, {"code_address", "0x40000"}, {"memory", "[]"}};
    json_t *const json = json_object();
    json_t *const expected = quoted_json(
        "{'name': '12', 'unroll': 100, 'precision': 0.5, 'harness': true, 'raw_samples': false,"
        "'counters': ['a', 'b'], 'labels': {'commit': '42', 'os': 'x'},"
        "'registers': {'rax': '0x31', 'rbx': 10}, 'code_address': '0x40000', 'memory': []}");
    struct error err;

    for (size_t i = 0; i < COUNT_OF(query); i++)
        ck_assert_msg(job_set_from_text(json, query[i][0], query[i][1], &err), "%s", err.message);
    ck_assert_msg(json_equal(json, expected), "%s", json_dumps(json, 0));
    ck_assert(!job_set_from_text(json, "unroll", "1", &err) && strstr(err.message, "twice"));
    ck_assert(!job_set_from_text(json, "unrol", "1", &err) && strstr(err.message, "\"unroll\""));
    ck_assert(!job_set_from_text(json, "init", "\xff", &err) && strstr(err.message, "UTF-8"));
    json_decref(json);
    json_decref(expected);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("job", &tests);

    tcase_add_test(tests, defaults_leave_the_choices_open);
    tcase_add_test(tests, every_field_reaches_its_member);
    tcase_add_loop_test(tests, a_refusal_names_the_field_and_the_cure, 0, COUNT_OF(refusals));
    tcase_add_test(tests, registers_of_every_class);
    tcase_add_test(tests, any_register_value_can_be_replayed);
    tcase_add_loop_test(tests, hex_as_people_type_it, 0, COUNT_OF(hex_spellings));
    tcase_add_test(tests, a_pointer_escapes_the_keys_that_users_choose);
    tcase_add_loop_test(tests, bad_hex_parses_so_that_it_can_fail_alone, 0, COUNT_OF(bad_hex));
    tcase_add_test(tests, fields_from_a_query);
    return suite;
}
