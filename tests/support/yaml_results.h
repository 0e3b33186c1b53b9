/* Results in llvm-exegesis's YAML, with invented values. Any failure aborts. */
#pragma once

#include <jansson.h>

/* One latency result of an instruction such as "ADD64rr RAX RAX RBX". */
#define YAML_RESULT(instruction, value)                                                            \
    "---\n"                                                                                        \
    "mode:            latency\n"                                                                   \
    "key:\n"                                                                                       \
    "  instructions:\n"                                                                            \
    "    - '" instruction "'\n"                                                                    \
    "  config:          ''\n"                                                                      \
    "  register_initial_values:\n"                                                                 \
    "    - 'RAX=0x7'\n"                                                                            \
    "cpu_name:        skylake\n"                                                                   \
    "llvm_triple:     x86_64-unknown-linux-gnu\n"                                                  \
    "min_instructions: 5000\n"                                                                     \
    "measurements:\n"                                                                              \
    "  - { key: latency, value: " value ", per_snippet_value: " value " }\n"                       \
    "error:           ''\n"                                                                        \
    "info:            made up for a test\n"                                                        \
    "...\n"

/* The documents of a text, with numbers as numbers. The caller owns the array. */
json_t *yaml_results_read(const char *text);
