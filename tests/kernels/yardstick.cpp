// Times one kernel of timed.c with Google Benchmark. KERNEL is defined when this
// is linked. Arguments: the file and the address of each of the two buffers, the count, and
// "restore", "repeat" or "unroll".
#include <benchmark/benchmark.h>
#include <sys/mman.h>

#include <chrono>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

extern "C" uint64_t KERNEL(const void *a, void *b, uint64_t n);

static std::string read_file(const char *path)
{
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

static char *place(const std::string &bytes, const char *address_text)
{
    const uintptr_t address = std::stoull(address_text, nullptr, 16), offset = address % 4096;
    void *pages = mmap(reinterpret_cast<void *>(address - offset), offset + bytes.size(),
                       PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    return static_cast<char *>(memcpy(static_cast<char *>(pages) + offset, bytes.data(), bytes.size()));
}

// What the C library has left in vector registers takes physical ones from the kernel, which can
// cost it 5%. The daemon's calls start with none in use.
static void clear_vectors()
{
#ifdef __AVX512F__
    asm volatile(".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                 "vpxord %xmm\\n, %xmm\\n, %xmm\\n\n.endr");
#endif
#ifdef __AVX__
    __builtin_ia32_vzeroall();
#endif
}

// The arguments stay in registers. Loaded from the lambda, they would wait for the kernel's stores.
__attribute__((noinline, aligned(64))) static void repeat(benchmark::State &state, const char *a,
                                                          char *b, uint64_t n)
{
    const auto end = state.end(); // which starts the clock
    clear_vectors();
    for (auto turn = state.begin(); turn != end; ++turn)
        benchmark::DoNotOptimize(KERNEL(a, b, n));
}

// The same with eight calls a turn, among which the loop's own branch is shared.
__attribute__((noinline, aligned(64))) static void unroll(benchmark::State &state, const char *a,
                                                          char *b, uint64_t n)
{
    enum { CALLS = 8, TURNS = 32 };

    while (state.KeepRunningBatch(CALLS * TURNS)) {
        clear_vectors();
        for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 8
            for (int call = 0; call < CALLS; call++)
                benchmark::DoNotOptimize(KERNEL(a, b, n));
        }
    }
}

int main(int argc, char **argv)
{
    using clock = std::chrono::steady_clock;

    benchmark::Initialize(&argc, argv);
    const std::string second = read_file(argv[3]);
    char *const a = place(read_file(argv[1]), argv[2]), *const b = place(second, argv[4]);
    const uint64_t n = std::stoull(argv[5]);
    const std::string way = argv[6];

    if (way != "restore") {
        benchmark::RegisterBenchmark("kernel", [=](benchmark::State &state) {
            // As in the daemon, the stack is in the middle of a page. Elsewhere the return address
            // can alias a buffer's last stores.
            const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
            benchmark::DoNotOptimize(__builtin_alloca((here - 2048 - 64) % 4096));
            (way == "repeat" ? repeat : unroll)(state, a, b, n);
        });
    } else {
        // PauseTiming would add hundreds of nanoseconds; the clock's own time is subtracted.
        benchmark::RegisterBenchmark("kernel", [&](benchmark::State &state) {
            for (auto turn : state) {
                memcpy(b, second.data(), second.size());
                const auto early = clock::now(), start = clock::now();
                benchmark::DoNotOptimize(KERNEL(a, b, n));
                const std::chrono::duration<double> time = clock::now() - start - (start - early);
                state.SetIterationTime(time.count());
            }
        })->UseManualTime();
    }
    benchmark::RunSpecifiedBenchmarks();
}
