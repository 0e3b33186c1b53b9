#!/bin/bash
# Runs as root in the guest or container that guest.sh boots: installs the package, and then what
# `make install` wrote, and uses each as a service.
set -uo pipefail
[ "$0" = /trial/inside.sh ] || { echo "Only for the guest; run make test-installed." >&2; exit 2; }
exec >/dev/console 2>&1

passed=0 failed=0
url=http://127.0.0.1:7780

check() {
    local name=$1 output
    shift
    if output=$("$@" 2>&1); then
        passed=$((passed + 1))
        echo "ok: $name"
    else
        failed=$((failed + 1))
        printf 'FAILED: %s\n%.1500s\n' "$name" "$output"
    fi
}

# prints PATTERN COMMAND...
prints() {
    local pattern=$1 output
    shift
    output=$("$@" 2>&1)
    echo "$output"
    grep -Eq -e "$pattern" <<<"$output"
}

eventually() {
    for _ in $(seq 120); do
        "$@" >/dev/null && return
        sleep 1
    done
    "$@"
}

property() { systemctl show --value -p "$1" snipbench; }

fed_since() { [ "$(property WatchdogTimestampMonotonic)" -gt "$1" ]; }

# job FIELDS [QUERY]; an emulated CPU is slow.
job() { curl -s "$url/v1/jobs?${2:-wait=300}" -d "{\"timeout_ms\": 200000, $1}"; }

measures() { prints '"state": ?"done"' job "$1"; }

counts_task_clock() {
    prints '"key": ?"task-clock", ?"per_snippet": ?-?[0-9]' job "$1, \"counters\": [\"task-clock\"]"
}

takes_three_cycles() { prints '"cycles", ?"per_snippet": ?(2\.9|3\.0|3,)' job "$1"; }

# Its address is in an override, so that the unit's own stays as it was installed.
listen_on() {
    systemctl stop snipbench.socket snipbench
    mkdir -p /etc/systemd/system/snipbench.socket.d
    printf '[Socket]\nListenStream=\nListenStream=%s\n' "$1" \
        >/etc/systemd/system/snipbench.socket.d/override.conf
    systemctl daemon-reload
    systemctl reset-failed
}

try_jobs() {
    local object
    object=\"object\":\"$(base64 -w0 /trial/square.o)\"',"symbol":"square","args":[{"int":7}]'

    check 'assembly' measures '"asm": "imul rax, rax"'
    check 'machine code' measures '"hex": "480fafc0"'
    check 'memory' measures '"asm": "mov rax, [rax]"'
    check 'a system call is stopped' prints forbidden_syscall job '"asm": "syscall"'
    check 'the assembler is confined' prints '^ok +assembler' snipbench doctor
    check 'a function' prints '"rax": ?"0x31"' job "$object"
    check 'an instruction' measures '"instruction": "imul rax, rbx"'
    check 'mode count' prints '"counts"' job "$object, \"mode\": \"count\""
    check 'llvm-exegesis export' prints 'key:' curl -s "$url/v1/results?format=exegesis"
    check 'an export through a temporary file' \
        prints '"square"' curl -s "$url/v1/results?format=bmf&unstable=true"
    check 'the web page' prints '<title>' curl -fsS "$url/"
    check 'its charts' prints 'Chart\.js' curl -fsS --compressed "$url/web/chart.min.js"
}

# Only a container has a real CPU.
try_cycles() {
    check 'imul takes 3 cycles' takes_three_cycles '"asm": "imul rax, rax"'
    snipbench run 'imul rax, rax'
    snipbench run --instruction 'add r64, r64'
}

# Only a guest has a kernel of its own.
try_kernel_settings() {
    check 'the worker is the isolated CPU' prints '^ok +isolation' snipbench doctor
    check 'the doctor names paranoid=3' prints '^warn +perf_access .* is 3' snipbench doctor
    check 'a count says why it is missing' \
        prints 'paranoid is 3' job '"hex": "90", "counters": ["task-clock"]'
    check "the doctor's cure" sh -c "$(snipbench doctor | sed -n '/perf_access/{n;s/^ *\$ //p}')"
    check 'the doctor sees the cure' prints '^ok +perf_access' snipbench doctor
    check 'assembly with a counter' counts_task_clock '"asm": "imul rax, rax"'
    check 'machine code with a counter' counts_task_clock '"hex": "480fafc0"'
}

try_restart() {
    local id waiter
    id=$(job '"hex": "ebfe"' wait=0 | sed -E 's/^\{"id": ?"([^"]*)".*/\1/')

    check 'a job runs' eventually prints running snipbench get "$id"
    check 'the status shows it' eventually prints '1 running' property StatusText
    curl -s "$url/v1/jobs/$id?wait=300" >/tmp/waited &
    waiter=$!
    sleep 3
    check 'restart' systemctl restart snipbench
    wait $waiter
    check 'the waiting client is answered' grep -Eq '"state": ?"(queued|running)"' /tmp/waited
    check 'the job runs again' eventually prints running snipbench get "$id"
    snipbench cancel "$id" >/dev/null
    check 'a clean stop' prints 'Deactivated successfully' journalctl -u snipbench
}

try_watchdog() {
    mkdir -p /run/systemd/system/snipbench.service.d
    printf '[Service]\nWatchdogSec=20\nWatchdogSignal=SIGKILL\n' \
        >/run/systemd/system/snipbench.service.d/quick.conf
    systemctl daemon-reload
    systemctl restart snipbench
    # The daemon itself goes on answering.
    for process in /proc/[0-9]*; do
        ! grep -qsx snipbench-run "$process/comm" || kill -STOP "${process#/proc/}"
    done
    curl -s "$url/v1/jobs" -d '{"hex": "90", "name": "held up"}' >/dev/null
    check 'the watchdog sees a hung worker' \
        eventually prints 'Watchdog timeout' journalctl -u snipbench
    check 'the journal has it as an error' prints ']: a worker is overdue' journalctl -u snipbench -p err
    check 'its job ends after the restart' eventually prints 'held up' snipbench results
    rm -r /run/systemd/system/snipbench.service.d
    systemctl daemon-reload
}

try_tls() {
    local fed

    openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -out /etc/snipbench/cert.pem \
        -keyout /etc/snipbench/key.pem 2>/dev/null
    chgrp snipbench /etc/snipbench/*.pem
    chmod 640 /etc/snipbench/*.pem
    sed -i 's/^#tls-/tls-/' /etc/snipbench/snipbenchd.conf
    systemctl restart snipbench
    fed=$(property WatchdogTimestampMonotonic)
    check 'HTTPS' curl -fsS --cacert /etc/snipbench/cert.pem https://localhost:7780/healthz
    check 'the watchdog is fed under TLS' eventually fed_since "$fed"
    sed -i 's/^tls-/#tls-/' /etc/snipbench/snipbenchd.conf
    rm /etc/snipbench/*.pem
}

# The steps of fleet.md, with the service as a machine that measures.
try_fleet() {
    local front=http://127.0.0.1:7781 daemon

    openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -out /etc/nats-cert.pem \
        -addext subjectAltName=DNS:localhost -keyout /etc/nats-key.pem 2>/dev/null
    chown nats /etc/nats-key.pem
    cat >/etc/nats-server.conf <<'END'
listen: 127.0.0.1:4222
jetstream: enabled
tls { cert_file: /etc/nats-cert.pem, key_file: /etc/nats-key.pem }
authorization { user: snipbench, password: "for this trial" }
END
    check 'the NATS server' systemctl restart nats-server
    cp /etc/nats-cert.pem /etc/snipbench/nats-ca.pem
    cp /etc/snipbench/snipbenchd.conf /tmp/alone.conf
    cat >>/etc/snipbench/snipbenchd.conf <<'END'
nats = tls://localhost:4222
nats-ca = /etc/snipbench/nats-ca.pem
nats-user = snipbench
nats-password = for this trial
hostname = lab
END
    chown root:snipbench /etc/snipbench/snipbenchd.conf
    chmod 640 /etc/snipbench/snipbenchd.conf
    systemctl restart snipbench
    snipbenchd --config /etc/snipbench/snipbenchd.conf --listen "${front#http://}" \
        --db /tmp/front.db --hostname front --cpus none 2>/dev/null &
    daemon=$!
    check 'the service joins a fleet' eventually prints '^lab ' snipbench hosts --url "$front"
    check 'and measures for it' \
        prints '"hostname": ?"lab"' timeout 300 snipbench run nop --json --url "$front"
    kill $daemon
    cp /tmp/alone.conf /etc/snipbench/snipbenchd.conf
    rm /etc/snipbench/nats-ca.pem
}

try_tokens() {
    local before

    listen_on 0.0.0.0:7780
    systemctl start snipbench >/dev/null 2>&1
    check 'no public socket without tokens' prints 'could run code here' journalctl -u snipbench
    listen_on 0.0.0.0:7780
    install -m 640 -g snipbench /dev/stdin /etc/snipbench/tokens <<<first-0123456789abcdef
    sed -i 's/^#token-file/token-file/' /etc/snipbench/snipbenchd.conf
    systemctl start snipbench.socket
    check 'activation, with a token' env SNIPBENCH_TOKEN=first-0123456789abcdef snipbench run nop
    check 'none without' prints 'needs a token' job '"hex": "90"'
    echo second-0123456789abcdef >/etc/snipbench/tokens
    before=$(property MainPID)
    check 'reload' systemctl reload snipbench
    check 'the new token' eventually env SNIPBENCH_TOKEN=second-0123456789abcdef snipbench host
    check 'reloading is no restart' prints "^$before$" property MainPID
    rm -r /etc/snipbench/tokens /etc/systemd/system/snipbench.socket.d
}

echo "== The package, on Linux $(uname -r)"
check 'install' dpkg -i /trial/snipbench.deb
check 'it has started' systemctl is-active snipbench
check 'not as root' prints '^snipbench$' stat -c %U "/proc/$(property MainPID)"
check 'exposure at most 2.0' systemd-analyze security --threshold=20 snipbench
systemd-analyze security snipbench | tail -n 1
check 'its group may read the database' prints '^640 snipbench$' stat -c '%a %G' /var/lib/snipbench/*.db
try_jobs
snipbench doctor
if systemd-detect-virt --quiet --container; then try_cycles; else try_kernel_settings; fi
try_restart
try_watchdog
check 'backup' curl -fsS -o /tmp/backup.db "$url/v1/backup"
try_tls
try_fleet
check 'upgrade' dpkg -i /trial/snipbench.deb
try_tokens
check 'purge' dpkg --purge snipbench
check 'it has stopped' prints inactive systemctl is-active snipbench

echo '== make install'
tar -C / -xf /trial/installed.tar
hash -r
check 'start' sh -c 'systemd-sysusers && systemctl daemon-reload && systemctl enable --now snipbench'
check 'from /usr/local' prints /usr/local/bin/snipbenchd property ExecStart
check 'the results have stayed' prints 'held up' snipbench results
check 'assembly with a counter' counts_task_clock '"asm": "imul rax, rax"'
check 'machine code with a counter' counts_task_clock '"hex": "480fafc0"'

[ $failed = 0 ] || journalctl -u snipbench -u snipbench.socket --no-pager -n 80
echo "$passed passed, $failed failed"
