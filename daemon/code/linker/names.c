/* Finds the function that a user means, by its symbol or by its name in C++. */
#include <libiberty/demangle.h>
#include <stdio.h>
#include <string.h>

#include "daemon/code/linker/program.h"
#include "proto/spelling.h"

enum { LIST_BYTES = 280 };

/* The better matches come later. */
enum match { MATCH_NONE, MATCH_UNQUALIFIED, MATCH_PLAIN, MATCH_SYMBOL };

/* The functions that match best. */
struct choice {
    enum match match;
    const struct symbol *first;
    bool several;
    char list[LIST_BYTES + 128];
};

bool names_is_function(const struct symbol *symbol)
{
    /* Handwritten assembly often gives no type. */
    return section_is_code(symbol->section) &&
           symbol->entry.st_value < symbol->section->header.sh_size &&
           (symbol_is(symbol, STT_FUNC) ||
            (symbol_is(symbol, STT_NOTYPE) && !symbol_is_local(symbol)));
}

static const char *demangle(const char *name, int options)
{
    const char *const plain = strncmp(name, "_Z", 2) ? NULL : cplus_demangle_v3(name, options);

    return plain ? plain : name;
}

const char *names_plain(const char *name)
{
    return demangle(name, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
}

static bool same_but_for_spaces(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

/* Whether wanted is "dot", or "geo::dot", for "lib::geo::dot<float>". */
static bool names_last_part(const char *bare, const char *wanted)
{
    const size_t length = strlen(wanted);
    int depth = 0;

    for (const char *at = bare; *at; at++) {
        if (!depth && (at == bare || at[-1] == ':') && !strncmp(at, wanted, length) &&
            (!at[length] || (strchr("<[", at[length]) && strchr(">]", bare[strlen(bare) - 1]))))
            return true;
        depth += (*at == '<') - (*at == '>');
    }
    return false;
}

/* A clone, such as "dot.cold" or "dot.constprop.0", has other arguments than its source says. */
static enum match match_name(const char *name, const char *wanted)
{
    if (!strcmp(name, wanted))
        return MATCH_SYMBOL;
    if (strncmp(name, "_Z", 2) != 0 || strchr(name, '.'))
        return MATCH_NONE;
    const char *const bare = demangle(name, DMGL_ANSI);
    if (same_but_for_spaces(strchr(wanted, '(') ? names_plain(name) : bare, wanted))
        return MATCH_PLAIN;
    return names_last_part(bare, wanted) ? MATCH_UNQUALIFIED : MATCH_NONE;
}

static void offer(struct choice *choice, const struct symbol *symbol, enum match match)
{
    if (match < choice->match || match == MATCH_NONE)
        return;
    if (match > choice->match)
        *choice = (struct choice){.match = match, .first = symbol};
    else if (symbol->address == choice->first->address)
        return;
    choice->several = symbol != choice->first;

    const size_t used = strlen(choice->list);
    if (used < LIST_BYTES)
        snprintf(choice->list + used, sizeof choice->list - used, "%s`%.100s`", used ? ", " : "",
                 names_plain(symbol->name));
    else if (choice->list[used - 1] == '`')
        snprintf(choice->list + used, sizeof choice->list - used, " and more");
}

/* Global functions come before the inline ones that C++ leaves, and those before static ones. */
static struct choice choose(const struct unit *unit, const char *wanted)
{
    struct choice choice = {0};

    for (const struct symbol *symbol = unit->symbols; symbol < unit->symbols + unit->symbol_count;
         symbol++) {
        const bool global = GELF_ST_BIND(symbol->entry.st_info) == STB_GLOBAL;

        if (names_is_function(symbol))
            offer(&choice, symbol,
                  *wanted                   ? match_name(symbol->name, wanted)
                  : global                  ? MATCH_SYMBOL
                  : symbol_is_local(symbol) ? MATCH_UNQUALIFIED
                                            : MATCH_PLAIN);
    }
    return choice;
}

static _Noreturn void refuse_name(const struct unit *unit, const char *wanted)
{
    struct spelling search = {.typed = wanted};

    for (const struct symbol *symbol = unit->symbols; symbol < unit->symbols + unit->symbol_count;
         symbol++) {
        if (names_is_function(symbol))
            spelling_offer(&search, demangle(symbol->name, DMGL_ANSI));
        else if (match_name(symbol->name, wanted) >= MATCH_PLAIN && !symbol_is(symbol, STT_FILE))
            refuse("`%.200s` is %s", wanted,
                   symbol_is(symbol, STT_GNU_IFUNC)
                       ? "chosen at load time among several versions (ifunc); name one of them"
                   : symbol->entry.st_shndx == SHN_UNDEF
                       ? "used but not defined in the object; give the object that defines it"
                       : "data, not a function");
    }
    if (search.nearest)
        refuse("the object has no function `%.100s`; did you mean `%.100s`?", wanted,
               search.nearest);
    const struct choice all = choose(unit, "");
    refuse("the object has no function `%.60s` (a static one may have been inlined); it has %s",
           wanted, all.first ? all.list : "none");
}

void names_choose_entry(struct program *program, const char *name)
{
    const struct unit *const unit = &program->units[UNIT_OBJECT];
    const struct choice choice = choose(unit, name);

    if (choice.first && !choice.several)
        program->entry = choice.first;
    else if (!*name && choice.first)
        program->problem = format_text("give `symbol`, one of %s", choice.list);
    else if (!*name)
        program->problem = format_text("the object has no function");
    else if (choice.first)
        refuse("`%.60s` is ambiguous; give one of %s", name, choice.list);
    else
        refuse_name(unit, name);
}
