# shellcheck shell=bash
# The calls and inputs of growth.c, which writes the files `blocks` and `mnemonics`. A function that
# takes a number makes an input of that size.
set -e

api() { curl -sS --fail-with-body "$SNIPBENCH_URL/v1/$1" "${@:2}"; }
post() { api "$1" --data-binary "@$2" -H "Content-Type: ${3:-application/json}"; }
run_json() { post 'jobs?wait=600' job.json; }
run_object() { post "jobs?wait=600&symbol=f&$1" f.o application/x-object; }
submit_lines() { post "batches?samples=11&$1" jobs.ndjson application/x-ndjson; }
keep_id() { tee reply | wc -c && cut -d'"' -f4 reply | head -n 1 >id; }
last() { cat id; }

# Status 1 says only that a block faulted, or that a comparison did not pass.
lenient() { snipbench "$@" || [ $? = 1 ]; }

# Instructions of OpenSSL that use only registers: their bytes, a tab, and their text.
instructions() {
    local register='(r[abcd]x|e[abcd]x|[re][sd]i|r[89]d?|r1[0-5]d?|[xy]mm[0-9]|0x[0-9a-f]+)'

    [ -e instructions ] || objdump -d -Mintel --insn-width=16 /usr/lib/*/libcrypto.so.3 | cut -f2,3 |
        grep -P "^(?!f).*\t(mov|add|sub|xor|and|ro[lr]|v?pxor|v?paddd) +$register(,$register)+$" \
            >instructions
    cat instructions instructions | head -n "$1"
}

hex() { instructions "$1" | cut -f1 >code.hex; }
assembly() { instructions "$1" | cut -f2 >code.s; }
branches() { seq "$1" | sed 's/.*/test eax, &; jz l&; inc rbx; l&:/' >code.s; }
init() { echo "{\"hex\": \"90\", \"init\": \"$(instructions "$1" | cut -f2 | paste -sd';')\"}" >job.json; }

regions() {
    echo "{\"asm\": \"add [0x100000], rax\", \"memory\": [$(seq "$1" |
        sed 's/.*/{"address": "0x&00000", "size": 1048576, "fill": "a5"}/' | paste -sd,)]}" >job.json
}

# Adler-32, of as many bytes as it is told.
checksum() {
    cc -O2 -c -x c - -o f.o <<<'unsigned f(const unsigned char *p, long n) { unsigned a = 1, b = 0;
        while (n--) b = (b + (a = (a + *p++) % 65521)) % 65521; return b << 16 | a; }'
}

# Members of the C library, beside a function that needs none of them.
library() {
    rm -rf members && mkdir members && checksum && mv f.o members/_f.o
    ar t /usr/lib/*/libc.a | head -n "$1" | xargs ar x --output members /usr/lib/*/libc.a
    ld -r -S -z muldefs members/*.o -o f.o
}

# Each function has its section, its variable and their relocations.
functions() {
    {
        seq "$1" | sed 's/.*/long v&; void g&(void) { v&++; }/'
        echo "void f(void) { $(seq "$1" | sed 's/.*/g&();/') }"
    } | cc -fPIC -fno-asynchronous-unwind-tables -ffunction-sections -c -x c - -o f.o
}

block_list() { head -n "$1" blocks | sed 's/$/,0.001/' >blocks.csv; }
named_blocks() { head -n "$1" blocks | awk '{print "{\"name\":\"b" NR "\",\"hex\":\"" $1 "\"}"}' >jobs.ndjson; }
commits() { seq "$1" | sed 's/.*/{"name": "s", "hex": "480fafc0", "labels": {"commit": "&"}}/' >jobs.ndjson; }
as_batch() { echo "{\"jobs\": [$(paste -sd, jobs.ndjson)]}" >batch.json; }

sweep() {
    echo "{\"samples\": 11, \"mnemonics\": [$(head -n "$1" mnemonics | sed 's/.*/"&"/' | paste -sd,)]}" >sweep.json
}

filler() { head -c "$1" /dev/zero | tr '\0' "$2"; }

age_by_two_days() {
    for table in parts labels measurements samples validation imports; do
        echo "UPDATE $table SET job = job - 172800000000;"
    done | sed '$a UPDATE jobs SET ended = ended - 172800000000;' | sqlite3 -bail snipbench.db
}

await_deletion() { until grep -q 'results deleted' log; do sleep 0.2; done; }
