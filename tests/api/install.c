/* make install and make deb, into a scratch directory. tests/installed tries the rest. */
#include <errno.h>
#include <limits.h>
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"

#define MAKE "env -u MAKEFLAGS make -s -C \"$CHECKOUT\" -o all BUILD=" BUILD_DIR
#define IN_PREFIX " PREFIX=\"$PWD/prefix\""
#define IN_ROOT " DESTDIR=\"$PWD/a root\""
#define UNIT "prefix/lib/systemd/system/snipbench.service"

static struct daemon server;

/* Runs in the scratch directory, and must succeed. Returns its output. */
static const char *shell(const char *script)
{
    return client_expect(&server, 0, &(struct client_setup){.program = "/bin/bash"},
                         ARGS("-euo", "pipefail", "-c", script))
        ->out;
}

static void prepare(void)
{
    char checkout[PATH_MAX];

    ck_assert_ptr_nonnull(getcwd(checkout, sizeof checkout));
    setenv("CHECKOUT", checkout, 1);
    daemon_prepare(&server);
    snprintf(server.url, sizeof server.url, "unix:%s/socket", server.directory);
}

static void discard(void)
{
    daemon_discard(&server);
}

static void become_installed_daemon(void)
{
    if (chdir(server.directory) == 0)
        execl("prefix/bin/snipbenchd", "snipbenchd", "--config",
              "prefix/etc/snipbench/snipbenchd.conf", "--listen", server.url, "--db", "db", NULL);
    abort();
}

static const char *complete(const char *words)
{
    setenv("WORDS", words, 1);
    return shell("PATH=$PWD/prefix/bin:$PATH; eval \"COMP_WORDS=($WORDS)\";"
                 "source prefix/share/bash-completion/completions/${COMP_WORDS[0]};"
                 "COMP_CWORD=$((${#COMP_WORDS[@]} - 1));"
                 "_snipbench \"${COMP_WORDS[0]}\" \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\";"
                 "echo -n \"${COMPREPLY[*]}\"");
}

START_TEST(what_is_installed_works_elsewhere)
{
    shell(MAKE " install" IN_PREFIX);
    server.before_exec = become_installed_daemon;
    daemon_launch(&server, NULL);
    ck_assert_contains(shell("prefix/bin/snipbench run 'imul rax, rax'"), "(done)");
    daemon_signal(&server, SIGTERM);

    shell("MANPATH=$PWD/prefix/share/man systemd-analyze verify --recursive-errors=no " UNIT
          " prefix/lib/systemd/system/snipbench.socket");
    shell("systemd-analyze security --offline=true --threshold=20 " UNIT);
    ck_assert_contains(shell("mkdir -p root/etc; systemd-sysusers --root=root"
                             " \"$PWD/prefix/lib/sysusers.d/snipbench.conf\"; cat root/etc/passwd"),
                       "snipbench:x:");

    ck_assert_contains(shell("cat prefix/share/man/man1/snipbench-run.1"), "\\-\\-unroll");
    ck_assert_contains(shell("cat prefix/share/man/man1/snipbench.1"), "snipbench-doctor(1)");
    ck_assert_contains(shell("cat prefix/share/man/man8/snipbenchd.8"), "\\-\\-cpus");
    ck_assert_str_eq(complete("snipbench doc"), "doctor");
    ck_assert_str_eq(complete("snipbench --json run --unr"), "--unroll");
    ck_assert_str_eq(complete("snipbench run --syntax ''"), "intel att");
    ck_assert_str_eq(complete("snipbench run ''"), "");
    ck_assert_str_eq(complete("snipbenchd --cpu"), "--cpus");

    ck_assert_str_eq(shell(MAKE " uninstall" IN_PREFIX "; find prefix ! -type d"), "");
}

static char *allowed_calls;

static void filter_as_the_unit_does(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));

    /* A call that this libseccomp does not know stays forbidden. */
    for (const char *name; (name = strsep(&allowed_calls, "\n"));)
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0);
    if (seccomp_load(filter))
        abort();
}

START_TEST(jobs_pass_the_units_system_call_filter)
{
    static const char *const jobs[] = {
        "{\"asm\": \"mov rax, [rax]\", \"counters\": [\"task-clock\"]}",
        "{\"hex\": \"480fafc0\"}",
        "{\"hex\": \"480fafc0\", \"mode\": \"count\"}",
        "{\"instruction\": \"imul rax, rbx\"}",
        "{\"asm\": \".globl f\\n.type f, @function\\nf: ret\"}",
    };

    allowed_calls = strdup(
        shell("expand() { for name; do case $name in"
              "  @*) expand $(systemd-analyze syscall-filter $name | sed '1d; /#/d');;"
              "  *) echo $name;; esac; done; };"
              "sed -n 's/^SystemCallFilter=//p' \"$CHECKOUT/systemd/snipbench.service.in\" >rules;"
              "while read -r rule; do case $rule in"
              "  '~'*) expand ${rule#'~'} >denied; grep -vxFf denied calls >left; mv left calls;;"
              "  *) expand $rule >>calls;; esac; done <rules; cat calls"));
    ck_assert_ptr_null(strstr(allowed_calls, "\nchroot\n"));
    server.before_exec = filter_as_the_unit_does;
    daemon_launch(&server, NULL);
    free(allowed_calls);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        json_t *const job = http_run_job(server.http, jobs[i]);

        ck_assert_msg(!json_at(job, "error"), "%s: %s", jobs[i], json_text_at(job, "error.detail"));
        json_decref(job);
    }
    ck_assert_ptr_null(strstr(http_get(server.http, "/v1/host")->body, "SystemCallFilter"));
    /* At a clean exit LeakSanitizer would need ptrace. */
    daemon_signal(&server, SIGKILL);
}

START_TEST(an_edited_config_file_is_kept)
{
    shell("umask 077; " MAKE " install" IN_ROOT);
    ck_assert_str_eq(shell("find 'a root' ! -perm -o=r; grep -rl 'a root' 'a root' || true"), "");
    ck_assert_contains(shell("cat 'a root/usr/local/lib/systemd/system/snipbench.service'"),
                       "ExecStart=/usr/local/bin/snipbenchd --config /etc/snipbench/");
    shell("echo 'cpus = 1' >'a root/etc/snipbench/snipbenchd.conf'");
    shell(MAKE " install" IN_ROOT "; " MAKE " uninstall" IN_ROOT);
    ck_assert_str_eq(shell("find 'a root' ! -type d -exec cat {} +"), "cpus = 1\n");
}

START_TEST(the_package_brings_what_it_needs)
{
    shell(MAKE " deb DEBDIR=\"$PWD\"");
    const char *const control = shell("dpkg-deb --info snipbench_*.deb control conffiles postinst");

    ck_assert_contains(control, "Version: " SNIPBENCH_VERSION);
    ck_assert_contains(control, "binutils");
    ck_assert_contains(control, "libmicrohttpd");
    ck_assert_contains(control, "/etc/snipbench/snipbenchd.conf");
    ck_assert_contains(control, "systemd-sysusers $");
    ck_assert_contains(control, "enable 'snipbench.socket'");
    ck_assert_contains(shell("dpkg-deb -x snipbench_*.deb root; root/usr/bin/snipbenchd --version"),
                       SNIPBENCH_VERSION);
}

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("install", &tests);

    tcase_add_checked_fixture(tests, prepare, discard);
    tcase_add_test(tests, what_is_installed_works_elsewhere);
    tcase_add_test(tests, jobs_pass_the_units_system_call_filter);
    tcase_add_test(tests, an_edited_config_file_is_kept);
    tcase_add_test(tests, the_package_brings_what_it_needs);
    return suite;
}
