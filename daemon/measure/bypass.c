#include "daemon/measure/bypass.h"

#include <string.h>

#include "daemon/measure/decode.h"
#include "proto/macros.h"

enum { INT3 = 0xcc };

bool bypass_is_one(ZydisMnemonic mnemonic)
{
    static const char *const stems[] = {"movnt",   "maskmovq", "maskmovdqu", "movdir",
                                        "clflush", "clwb",     "clzero"};
    const char *const name = ZydisMnemonicGetString(mnemonic);

    for (size_t i = 0; i < COUNT_OF(stems); i++)
        if (!strncmp(name + (name[0] == 'v'), stems[i], strlen(stems[i])))
            return !strstr(name, "movntdqa"); /* an ordinary load on ordinary memory */
    return false;
}

bool bypass_plant_breakpoints(const struct image *image, struct bytes *out)
{
    const struct mapping *const segment = &image->segments[SEGMENT_CODE];
    struct instruction instruction;

    *out = (struct bytes){0};
    for (const struct image_function *function = image->functions;
         function < image->functions + image->function_count; function++) {
        const struct bytes code = image_code(image, function);

        for (uint32_t at = 0; function->reachable && at < code.size; at += instruction.length) {
            decode_at(&code, at, &instruction);
            if (!instruction.valid || !bypass_is_one(instruction.info.mnemonic))
                continue;
            if (!out->data && !bytes_copy(out, segment->bytes.data, segment->bytes.size))
                return false;
            out->data[function->address - segment->address + at] = INT3;
        }
    }
    return true;
}
