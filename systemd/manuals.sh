#!/bin/bash
# Makes the man pages from the programs' --help: one for each, and one for each command.
# Usage: manuals.sh BUILD_DIRECTORY OUTPUT_DIRECTORY VERSION DOC_DIRECTORY
set -euo pipefail

build=$(realpath "$1") output=$2 version=$3 docs=$4
# shellcheck source=systemd/completion.bash
source "$(dirname "$0")/completion.bash"

# page NAME SECTION SUMMARY SEE_ALSO PROGRAM [COMMAND]
page() {
    help2man --no-info --section="$2" --source="snipbench $version" --version-string="$version" \
        --help-option="${6:-} --help" --output="$output/man$2/$1.$2" --include=/dev/stdin "$build/$5" <<INCLUDE
[NAME]
$1 \\- $3
[SEE ALSO]
$4
.PP
The manual is in $docs.
INCLUDE
    # Examples keep their lines, and no option is hyphenated.
    sed -i -e '/^snipbench [a-z]/i .br' -e '/^\.TH /a .nh\n.ad l' "$output/man$2/$1.$2"
}

mkdir -p "$output/man1" "$output/man8"
others='snipbenchd(8)'
for command in $(_snipbench_commands "$build/snipbench"); do
    summary=$("$build/snipbench" "$command" --help | sed -n '0,/^To /s/^To \(.*\)\.$/\1/p')
    page "snipbench-$command" 1 "$summary" 'snipbench(1)' snipbench "$command"
    others="$others, snipbench-$command(1)"
done
page snipbench 1 'measure x86-64 code' "$others" snipbench
page snipbenchd 8 'daemon that measures x86-64 code' 'snipbench(1)' snipbenchd
