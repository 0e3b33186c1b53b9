#!/bin/sh
# Starts a daemon of its own, measures a few snippets, and leaves nothing behind.
# Usage: demo.sh BUILD_DIRECTORY
set -eu

build=$1
scratch=$(mktemp -d)
daemon=

finish() {
    if [ -n "$daemon" ]; then
        kill "$daemon" 2>/dev/null || true
        wait "$daemon" || true
    fi
    rm -rf "$scratch"
}
trap finish EXIT
trap 'exit 130' HUP INT PIPE TERM

unset SNIPBENCH_TOKEN
export SNIPBENCH_URL="unix:$scratch/socket"
"$build/snipbenchd" --listen "$SNIPBENCH_URL" --db "$scratch/demo.db" >"$scratch/log" 2>&1 &
daemon=$!

tries=0
until "$build/snipbench" host >/dev/null 2>&1; do
    tries=$((tries + 1))
    if [ "$tries" -gt 600 ] || ! kill -0 "$daemon" 2>/dev/null; then
        echo "The daemon did not start:" >&2
        cat "$scratch/log" >&2
        exit 1
    fi
    sleep 0.05
done

printf '\n$ snipbench run %s\n' "'imul rax, rax'"
"$build/snipbench" run 'imul rax, rax'

printf '\n$ snipbench batch snippets.ndjson\n'
"$build/snipbench" batch - <<'JOBS'
{"name": "add, dependent", "asm": "add rax, rbx"}
{"name": "four adds, independent", "asm": "add rax, rsi; add rbx, rsi; add rcx, rsi; add rdx, rsi"}
{"name": "pointer chase", "asm": "mov rax, [rax]"}
{"name": "square root, AT&T", "asm": "sqrtsd %xmm0, %xmm0"}
{"name": "two multiplies, machine code", "hex": "480fafc0480fafc0"}
JOBS

printf '\nCode that faults gets an error, and the daemon goes on:\n'
printf '\n$ snipbench run %s\n' "'xor ecx, ecx; div rcx'"
"$build/snipbench" run 'xor ecx, ecx; div rcx' || [ $? -eq 1 ]
