#!/usr/bin/env bash
# Makes the seeds that are binary, and a dictionary for each target. Usage: make_seeds.sh LINKER OUT
set -euo pipefail
linker=$1 out=$2
rm -rf "$out"
mkdir -p "$out"/{assembly,code,object,report,request,text}

# The short string literals of a target's parsers.
words() {
    grep -hv '^#include' "$@" | grep -oE '"[^"\\]*"' | grep -E '^"[[:print:]]{2,32}"$' | sort -u
}
words daemon/code/{annotations,assembler,dialect,text}.c daemon/code/forms/{notation_*,vocabulary}.c \
    daemon/history/llvm_names.c >"$out/assembly.dict"
words daemon/code/linker/*.c daemon/code/object.c >"$out/object.dict"
words daemon/http/*.c daemon/history/export.h proto/*.c >"$out/request.dict"
words client/block_list.c daemon/{options,fleet/report,history/exegesis_document,http/tokens}.c \
    daemon/measure/event_names.c proto/*.c >"$out/text.dict"

# What "seeds" lists, each with the escapes of printf's %b.
for target in assembly code report request text; do
    number=0
    while read -r seed; do
        number=$((number + 1))
        printf %b "$seed" >"$out/$target/$number"
    done < <(grep -v '^#\|^$' "tests/fuzz/seeds/$target.txt")
done

for source in tests/fuzz/seeds/*.s; do
    name=$(basename "$source" .s)
    as --64 -aln --defsym snipbench.end=1 -o "$out/$name.o" "$source" >"$out/$name.listing"
    { printf 'a%s\0%s\0' "$(<"$source")" "0$(<"$out/$name.listing")"; cat "$out/$name.o"; } \
        >"$out/assembly/$name"
    objcopy -O binary -j .text "$out/$name.o" "$out/$name.code"
    for job in 0 1 2 3 4 5 6; do
        { printf '%s\0\0\0\0\0\0\0' $job; cat "$out/$name.code"; } >"$out/code/$name-$job"
    done
done

compile() {
    local letter=$1 entry=$2
    shift 2
    gcc -Os -c -fno-asynchronous-unwind-tables -fno-ident "$@" tests/fuzz/seeds/function.c \
        -o "$out/$letter.o"
    { printf '%s%s\0' "$letter" "$entry"; cat "$out/$letter.o"; } >"$out/object/$letter"
}
compile a f -fPIC -O2
compile b f -fno-pic -fcommon -ffunction-sections
compile d n::g -fPIC -fno-plt -mcmodel=large
compile h '' -fPIE -fstack-protector-all

tail -c +2 "$out/object/a" | "$linker" 3>"$out/linked"
{ printf o; cat "$out/linked"; } >"$out/object/o"
