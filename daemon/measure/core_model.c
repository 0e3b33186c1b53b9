#include "daemon/measure/core_model.h"

#include <cpuid.h>
#include <stdbool.h>

#include "proto/macros.h"

struct known_core {
    uint32_t vendor, family;
    uint8_t models[12]; /* none means the whole family */
    struct core_model model;
};

static const struct known_core known_cores[] = {
    {signature_AMD_ebx, 0x17, {0}, {4, 400, 8}}, /* Zen, Zen 2 */
    /* Zen 4 fuses the probe's nops in pairs. */
    {signature_AMD_ebx, 0x19, {0x11, 0x18, 0x61, 0x74, 0x75, 0x78, 0xa0}, {10, 480, 8}},
    {signature_AMD_ebx, 0x19, {0}, {6, 480, 8}},  /* Zen 3 */
    {signature_AMD_ebx, 0x1a, {0}, {7, 480, 12}}, /* Zen 5 */
    /* Haswell to Comet Lake */
    {signature_INTEL_ebx,
     6,
     {0x3c, 0x3f, 0x3d, 0x4f, 0x55, 0x4e, 0x5e, 0x8e, 0x9e, 0xa5},
     {4, 240, 8}},
    /* Ice, Tiger and Rocket Lake */
    {signature_INTEL_ebx, 6, {0x6a, 0x6c, 0x7e, 0x8c, 0x8d, 0xa7}, {5, 360, 12}},
    /* Sapphire, Emerald and Granite Rapids */
    {signature_INTEL_ebx, 6, {0x8f, 0xcf, 0xad, 0xae}, {5, 480, 12}},
};

static bool lists_model(const struct known_core *core, uint32_t model)
{
    for (uint32_t i = 0; i < COUNT_OF(core->models) && core->models[i]; i++)
        if (core->models[i] == model)
            return true;
    return !core->models[0];
}

struct core_model core_model_find(void)
{
    uint32_t signature, vendor, b, c, d;

    __cpuid(0, signature, vendor, c, d);
    __cpuid(1, signature, b, c, d);
    const uint32_t family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    const uint32_t model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);

    for (uint32_t i = 0; i < COUNT_OF(known_cores); i++) {
        const struct known_core *const core = &known_cores[i];
        if (core->vendor == vendor && core->family == family && lists_model(core, model))
            return core->model;
    }
    return (struct core_model){0, 240, 8};
}
