#!/bin/bash
# Tries the committed tree as a new user would, on a fresh Debian 12: clones it, runs
# `make setup demo`, `make deb` and `make install`, then boots Debian's own kernel and systemd in
# QEMU, without a network or the checkout, and runs inside.sh there.
# Usage, as root: guest.sh SCRATCH_DIRECTORY [STEP...]. The first two steps reuse what is there.
# The step `container`, in place of `boot`, uses systemd-nspawn, and so this kernel and a real CPU.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
mkdir -p "$1"
scratch=$(realpath "$1")
shift
base=$scratch/base builder=$scratch/builder guest=$scratch/guest

# Its mounts and processes end with the command.
enter() {
    local root=$1
    shift
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount --pid --fork --kill-child sh -ec '
        mount --bind "$0" "$0"
        mount -t proc proc "$0/proc"
        mount -t sysfs -o ro sysfs "$0/sys"
        mount -t devpts -o newinstance,ptmxmode=0666 devpts "$0/dev/pts"
        exec chroot "$0" env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 "$@"' "$root" "$@"
}

as_user() {
    enter "$builder" runuser -l lab -c "$1"
}

copy_base() {
    cp -a "$base" "$1"
    cp /etc/hosts /etc/resolv.conf "$1/etc/"
    apt-config dump | sed -nE '/^Acquire::(Check-|https?::)/p' >"$1/etc/apt/apt.conf.d/90outside"
}

step_base() {
    [ ! -e "$base/vmlinuz" ] || return 0
    debootstrap --variant=minbase \
        --include=systemd,systemd-sysv,udev,dbus,linux-image-amd64,make,git,sudo,ca-certificates \
        bookworm "$base"
}

step_roots() {
    [ -d "$guest" ] || copy_base "$guest"
    [ ! -d "$builder" ] || return 0
    copy_base "$builder"
    enter "$builder" useradd --create-home lab
    echo 'lab ALL=(ALL) NOPASSWD: ALL' >"$builder/etc/sudoers.d/lab"
}

step_demo() {
    rm -rf "$builder/home/lab/snipbench.git" "$builder/home/lab/snipbench"
    git clone --quiet --bare --no-local "$here/../.." "$builder/home/lab/snipbench.git"
    enter "$builder" chown -R lab: /home/lab
    as_user 'git clone -q file:///home/lab/snipbench.git && cd snipbench && make -s setup demo'
}

# The guest gets no more than the package depends on or suggests, and curl.
step_package() {
    as_user 'cd snipbench && make -s deb && sudo make -s install'
    rm -rf "$guest/trial"
    mkdir "$guest/trial"
    cp "$builder"/home/lab/snipbench/build/snipbench_*.deb "$guest/trial/snipbench.deb"
    tar -C "$builder" -cf "$guest/trial/installed.tar" usr/local etc/snipbench
    cc -O2 -c -x c - -o "$guest/trial/square.o" <<<'long square(long x) { return x * x; }'
    as_user 'cd snipbench && sudo make -s uninstall'
    enter "$guest" apt-get update -qq
    # shellcheck disable=SC2016 # for dpkg-deb
    enter "$guest" env DEBIAN_FRONTEND=noninteractive apt-get satisfy -y -qq \
        --no-install-recommends "$(dpkg-deb --show --showformat 'curl, ${Depends}, ${Suggests}' \
            "$guest/trial/snipbench.deb")"
}

run=(systemd.run=/trial/inside.sh systemd.run_success_action=poweroff
    systemd.run_failure_action=poweroff systemd.show_status=false)

keep_and_judge() {
    tee "$scratch/console"
    grep -q '^[0-9]* passed, 0 failed' "$scratch/console"
}

step_boot() {
    cp "$here/inside.sh" "$guest/trial/"
    rm -f "$scratch/disk"
    mkfs.ext4 -q -d "$guest" "$scratch/disk" 3G
    timeout --foreground 3600 qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 1G -nic none \
        -display none -serial stdio -monitor none -no-reboot \
        -drive "file=$scratch/disk,format=raw,if=virtio,cache=unsafe" \
        -kernel "$guest/vmlinuz" -initrd "$guest/initrd.img" \
        -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 isolcpus=1 ${run[*]}" \
        </dev/null | keep_and_judge
}

step_container() {
    local calls='perf_event_open landlock_create_ruleset landlock_add_rule landlock_restrict_self'

    cp "$here/inside.sh" "$guest/trial/"
    timeout --foreground 900 systemd-nspawn --quiet --boot --ephemeral --directory "$guest" \
        --private-network --register=no --keep-unit --console=read-only \
        --system-call-filter="$calls" -- "${run[@]}" </dev/null | keep_and_judge
}

[ $# -gt 0 ] || set -- base roots demo package boot
for step; do
    echo "== $step"
    "step_$step"
done
