/* Reading and linking what compilers emit, refusing the rest, and the ways to send it. */
#include <errno.h>
#include <seccomp.h>
#include <string.h>

#include "daemon/code/object.h"
#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/measuring.h"
#include "tests/support/objects.h"
#include "tests/support/suite.h"

#define C_KERNELS                                                                                  \
    "constants variables thread_locals jump_table calls cold_part library_calls compiler_helpers"
#define CXX_KERNELS "sorting virtual_calls local_static"
#define ONE_FUNCTION "echo 'int f(int x) { return x + 1; }' | "

/* Prints what a kernel returns in a program that was linked in the usual way, then its buffer. */
static const char driver[] = "#include <dlfcn.h>\n#include <stdio.h>\n"
                             "int main(int count, char **words) {\n"
                             "  static unsigned char bytes[1024];\n"
                             "  unsigned long (*kernel)(void *, long) = dlsym(0, words[1]);\n"
                             "  for (int i = 0; i < 1024; i++) bytes[i] = i * i / 7 + i + 1;\n"
                             "  fwrite(bytes, 1, 1024, stdout);\n"
                             "  unsigned long returned = kernel(bytes, 1024);\n"
                             "  fwrite(bytes, 1, 1024, stdout);\n"
                             "  printf(\"0x%lx%c\", returned, 0); }\n";
enum { BUFFER_BYTES = 1024 };

static const struct {
    const char *compiler, *source, *kernels;
} builds[] = {
    {"gcc -O0 -g -fcommon -fstack-protector-all", "linking.c", C_KERNELS},
    {"gcc -O1 -fno-pic", "linking.c", C_KERNELS},
    {"gcc -O2 -fPIC -fno-plt -D_FORTIFY_SOURCE=2", "linking.c", C_KERNELS},
    {"gcc -O3 -march=native -ffunction-sections -fdata-sections", "linking.c", C_KERNELS},
    {"gcc -O2 -mcmodel=large", "linking.c", C_KERNELS},
    {"clang-14 -O0 -fPIC -fstack-protector-all", "linking.c", C_KERNELS},
    {"clang-14 -O2 -g -fno-pic", "linking.c", C_KERNELS},
    {"clang-14 -O3 -march=native -fPIC -ffunction-sections", "linking.c", C_KERNELS},
    {"g++ -O0 -g -fPIC", "linking.cpp", CXX_KERNELS},
    {"g++ -O2 -fstack-protector-strong", "linking.cpp", CXX_KERNELS},
    {"clang++-14 -O0 -ffunction-sections", "linking.cpp", CXX_KERNELS},
    {"clang++-14 -O3 -march=native -fPIC", "linking.cpp", CXX_KERNELS},
};

static json_t *run(const struct object *object, const char *symbol, const char *args)
{
    return http_run_job_json(measuring_daemon.http, objects_job(object, symbol, args));
}

static void compare_with_program(const struct object *object, const struct object *program,
                                 const char *symbol)
{
    const struct object file =
        objects_make(&measuring_daemon, "%s %s >$out", program->path, symbol);
    const struct bytes output = objects_read(&file);
    const uint8_t *const after = output.data + BUFFER_BYTES;
    json_t *const request = objects_job(object, symbol, "");
    char digest[HASH_TEXT_SIZE];

    json_object_update_new(
        request, json_pack("{si s[{s{so}} {si}]}", "samples", 1, "args", "buffer", "data",
                           hex_base64_json(output.data, BUFFER_BYTES), "int", BUFFER_BYTES));
    json_t *const job = http_run_job_json(measuring_daemon.http, request);
    hex_hash(after, BUFFER_BYTES, digest);
    ck_assert_msg(json_at(job, "result"), "%s", json_text_at(job, "error.detail"));
    ck_assert_str_eq(json_text_at(job, "result.returned.rax"), (const char *)after + BUFFER_BYTES);
    ck_assert_str_eq(json_text_at(job, "result.buffers.0.digest"), digest);
    json_decref(job);
    free(output.data);
}

static void expect_refusal(const struct object *object, const char *symbol, const char *words)
{
    json_t *const job = run(object, symbol, "buffer:1024 int:1024");

    ck_assert_str_eq(json_text_at(job, "error.code"), "invalid_object");
    ck_assert_contains(json_text_at(job, "error.detail"), words);
    json_decref(job);
}

START_TEST(functions_do_what_they_do_in_a_program)
{
    const struct object object =
        objects_compile(&measuring_daemon, builds[_i].compiler, builds[_i].source);
    char path[DAEMON_PATH_SIZE], *const names = strdup(builds[_i].kernels), *rest = names;

    daemon_write_file(&measuring_daemon, "driver.c", driver, path);
    const struct object program = objects_make(
        &measuring_daemon, "gcc -no-pie -rdynamic %s %s -lstdc++ -o $out", path, object.path);
    for (const char *symbol; (symbol = strsep(&rest, " "));)
        compare_with_program(&object, &program, symbol);
    expect_refusal(&object, "talkative", strstr(builds[_i].source, "cpp") ? "std::" : "`puts`");
    free(names);
}
END_TEST

START_TEST(a_function_is_found_by_its_name_in_the_source)
{
    static const char *const found[][2] = {
        {"area", "_ZN8geometry4areaEii"},
        {"geometry::area", "_ZN8geometry4areaEii"},
        {"geometry::scale( int )", "_ZN8geometry5scaleEi"},
        {"_ZN8geometry5scaleEd", "_ZN8geometry5scaleEd"},
    };
    const struct object object = objects_compile(&measuring_daemon, "g++ -O2", "linking.cpp");

    for (size_t i = 0; i < COUNT_OF(found); i++) {
        json_t *const job = run(&object, found[i][0], "int:1 int:2");
        ck_assert_str_eq(json_text_at(job, "result.summary.symbol"), found[i][1]);
        json_decref(job);
    }
    expect_refusal(&object, "scale", "`geometry::scale(int)`, `geometry::scale(double)`");
    expect_refusal(&object, "sortng", "did you mean `sorting`");
    expect_refusal(&object, "counted_inline", "data, not a function");
    expect_refusal(&object, NULL, "give `symbol`, one of");
    expect_refusal(&object, "needs_constructor", "constructors are not run");
}
END_TEST

static const char *const unusable[][2] = {
    {ONE_FUNCTION "gcc -xc -c - -o $out.o; head -c -9 $out.o >$out", "truncated"},
    {ONE_FUNCTION "gcc -xc -c - -o $out.o; head -c 20 $out.o >$out", "truncated"},
    {ONE_FUNCTION "gcc -m32 -xc -c - -o $out", "32-bit (i386)"},
    {ONE_FUNCTION "gcc -mx32 -xc -c - -o $out", "32-bit (x32)"},
    {ONE_FUNCTION "clang-14 -target aarch64-linux -xc -c - -o $out", "architecture, AArch64"},
    {ONE_FUNCTION "clang-14 -target powerpc64-linux -xc -c - -o $out", "architecture, PowerPC64"},
    {ONE_FUNCTION "gcc -flto -xc -c - -o $out", "LTO bitcode"},
    {ONE_FUNCTION "clang-14 -flto=thin -xc -c - -o $out", "LLVM bitcode"},
    {ONE_FUNCTION "clang-14 -target x86_64-windows -xc -c - -o $out", "COFF"},
    {ONE_FUNCTION "gcc -shared -xc - -o $out", "a shared library"},
    {ONE_FUNCTION "gcc -xc -c - -o $out.o; ar rc $out $out.o", "an archive"},
    {ONE_FUNCTION "cat >$out", "text, not an ELF object"},
    {"echo 'int g(int); static int h(int x) { return g(x); } int f(int x) { return h(x); }' | "
     "gcc -xc -c - -o $out",
     "`f` can reach `g` (in `h`)"},
    {"echo 'extern int v; int f(void) { return v; }' | gcc -fPIC -xc -c - -o $out", "reach `v`"},
};

START_TEST(an_unusable_file_is_told_what_it_is)
{
    const struct object object = objects_make(&measuring_daemon, "%s", unusable[_i][0]);

    expect_refusal(&object, "f", unusable[_i][1]);
}
END_TEST

START_TEST(a_damaged_object_fails_alone)
{
    const struct object object = objects_compile(&measuring_daemon, "gcc -O2 -fPIC", "linking.c");
    unsigned seed = 5, described = 0;

    for (int round = 0; round < 150; round++) {
        const struct bytes bytes = objects_read(&object);

        for (int i = 0; i < 12; i++)
            bytes.data[bytes.size - 1 - rand_r(&seed) % (bytes.size * 2 / 3)] = rand_r(&seed);
        const struct http_reply *const reply =
            http_send(measuring_daemon.http,
                      &(struct http_request){.path = "/v1/inspect?symbol=calls",
                                             (char *)bytes.data,
                                             bytes.size,
                                             ARGS("Content-Type: application/x-object")});
        ck_assert_msg(reply->status == 200 || reply->status == 422, "%s", reply->body);
        described += reply->status == 200;
        free(bytes.data);
    }
    ck_assert(described > 0 && described < 150);
}
END_TEST

/* tests/unit/tool.c shows what the confinement forbids. */
START_TEST(no_object_is_read_without_confinement)
{
    static const int steps[] = {SCMP_SYS(landlock_restrict_self), SCMP_SYS(seccomp)};
    const struct object object =
        objects_make(&measuring_daemon, ONE_FUNCTION "gcc -xc -c - -o $out");
    const struct bytes bytes = objects_read(&object);
    scmp_filter_ctx kernel = seccomp_init(SCMP_ACT_ALLOW);
    struct image image = {0};
    struct error err;

    ck_assert(!seccomp_rule_add(kernel, SCMP_ACT_ERRNO(ENOSYS), steps[_i], 0) &&
              !seccomp_load(kernel));
    seccomp_release(kernel);
    struct linker *const linker = linker_create(&err);
    ck_assert(!linker || !object_link(linker, &bytes, "f", &image, &err));
    ck_assert_contains(err.message, _i ? "seccomp" : "Landlock");
    image_free(&image);
    linker_destroy(linker);
    free(bytes.data);
}
END_TEST

START_TEST(an_object_can_be_uploaded_as_it_is)
{
    const struct object object = objects_compile(&measuring_daemon, "gcc -O2", "calling.c");
    const struct bytes bytes = objects_read(&object);
    struct http_request request = {
        .path = "/v1/jobs?wait=50&symbol=peek&arg=buffer:8:read:fill=0102&arg=int:3&label.commit=a",
        (char *)bytes.data,
        bytes.size,
        ARGS("Content-Type: application/x-object")};
    const json_t *const job = http_send(measuring_daemon.http, &request)->json;

    ck_assert_str_eq(json_text_at(job, "name"), "peek");
    ck_assert_str_eq(json_text_at(job, "labels.commit"), "a");
    ck_assert_int_eq(strtoul(json_text_at(job, "result.returned.rax"), NULL, 16) & 0xff, 2);
    request.path = "/v1/jobs?arg=3";
    api_expect_problem(http_send(measuring_daemon.http, &request), 400, "is no argument");
    request.path = "/v1/jobs";
    request.headers = NULL;
    api_expect_problem(http_send(measuring_daemon.http, &request), 400, "application/x-object");
    free(bytes.data);
}
END_TEST

START_TEST(the_client_runs_an_object)
{
    const struct object object = objects_compile(&measuring_daemon, "gcc -O2", "calling.c");
    const struct client_output *output =
        client_expect(&measuring_daemon, 0, NULL,
                      ARGS("run", object.path, "--symbol", "slow_when_fresh", "--arg", "buffer:64",
                           "--arg", "int:0", "--arg", "int:1"));

    ck_assert_contains(output->out, "per call");
    ck_assert_contains(output->out, "returned:    rax 0x1 (1)");
    ck_assert_contains(output->out, "changed, restored for each call");
    ck_assert_contains(output->out, "one at a time, on fixed input");
    output = client_expect(
        &measuring_daemon, 1, NULL,
        ARGS("run", object.path, "--symbol", "poke", "--arg", "buffer:8:read", "--arg", "int:0"));
    ck_assert_contains(output->out, "a read-only buffer");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("objects", &tests);

    measuring_add_fixture(tests);
    tcase_add_loop_test(tests, functions_do_what_they_do_in_a_program, 0, COUNT_OF(builds));
    tcase_add_test(tests, a_function_is_found_by_its_name_in_the_source);
    tcase_add_loop_test(tests, an_unusable_file_is_told_what_it_is, 0, COUNT_OF(unusable));
    tcase_add_test(tests, a_damaged_object_fails_alone);
    tcase_add_loop_test(tests, no_object_is_read_without_confinement, 0, 2);
    tcase_add_test(tests, an_object_can_be_uploaded_as_it_is);
    tcase_add_test(tests, the_client_runs_an_object);
    return suite;
}
