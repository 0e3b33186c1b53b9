#include "tests/fuzz/support/fuzz.h"

#include <errno.h>
#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { HANG_SECONDS = 10 };

static timer_t hang_timer;

/* In CPU time, which means the same on a loaded machine. */
static timer_t create_timer(int signal_number)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal_number};
    timer_t timer;

    EXPECT(!timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer), "%m");
    return timer;
}

static void set_timer(timer_t timer, long seconds)
{
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    json_object_seed(1);
    EXPECT(sodium_init() >= 0, "cannot start libsodium");
    fuzz_prepare();
    hang_timer = create_timer(SIGABRT);
    /* On this signal libFuzzer ends with success. */
    set_timer(create_timer(SIGUSR1), strtol(getenv("FUZZ_SECONDS") ?: "0", NULL, 10));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *const terminated = calloc(size + 1, 1);

    memcpy(terminated, data, size);
    set_timer(hang_timer, HANG_SECONDS);
    fuzz_one(&(struct input){terminated, size});
    set_timer(hang_timer, 0);
    free(terminated);
    return 0;
}

void fuzz_take(struct input *input, void *out, size_t size)
{
    const size_t taken = MIN_OF(size, input->size);

    memset(out, 0, size);
    memcpy(out, input->at, taken);
    *input = (struct input){input->at + taken, input->size - taken};
}

uint8_t fuzz_byte(struct input *input)
{
    uint8_t byte;

    fuzz_take(input, &byte, sizeof byte);
    return byte;
}

char *fuzz_text(struct input *input, char separator)
{
    const uint8_t *const end = memchr(input->at, separator, input->size);
    const size_t length = end ? (size_t)(end - input->at) : input->size;
    char *const text = calloc(length + 1, 1);

    fuzz_take(input, text, length);
    fuzz_byte(input);
    return text;
}

struct bytes fuzz_copy(const struct input *input)
{
    return (struct bytes){memcpy(malloc(input->size), input->at, input->size), input->size};
}

const char *fuzz_file(const struct input *input)
{
    static char path[32];
    static int fd;

    if (!path[0]) {
        fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    EXPECT(!ftruncate(fd, 0) && pwrite(fd, input->at, input->size, 0) == (ssize_t)input->size,
           "%m");
    return path;
}

/* A finding ends the process where it stands, so each run clears up after the last. */
const char *fuzz_database(void)
{
    static const char *const suffixes[] = {"-wal", "-shm", ""};
    static char path[256];

    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        snprintf(path, sizeof path, "%s.db%s", program_invocation_name, suffixes[i]);
        unlink(path);
    }
    return path;
}

/* Standard error is closed, for the parsers that write to it; the sanitizer's stream is not. */
void fuzz_fail(const char *condition, const char *format, ...)
{
    char text[2048];
    const int used = snprintf(text, sizeof text, "expected %.500s: ", condition);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text + used, sizeof text - used, format, arguments);
    va_end(arguments);
    __sanitizer_report_error_summary(text);
    abort();
}

bool fuzz_outcome(bool ok, const struct error *err)
{
    if (ok)
        return true;
    json_t *const texts =
        json_pack("[ssss]", err->message, err->pointer, err->instruction, err->symbol);

    EXPECT(texts, "not UTF-8: %s, %s, %s, %s", err->message, err->pointer, err->instruction,
           err->symbol);
    EXPECT(err->code > ERROR_NONE && err->code < ERROR_INTERNAL && err->message[0], "%d: %s",
           err->code, err->message);
    json_decref(texts);
    return false;
}
