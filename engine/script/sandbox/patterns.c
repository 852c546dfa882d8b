/* Bounds string.find, match, gmatch and gsub, which no hook can interrupt.
 *
 * A search that could be long is first rehearsed here, step for step, by a matcher that polls the
 * budget. Only if that ends in time does Lua's own function run, so results and error messages are
 * always Lua's. The rehearsal just stops at a malformed pattern, where Lua will too.
 *
 * The matcher follows the algorithm of lstrlib.c in Lua 5.4 (MIT licence), because it has to
 * backtrack exactly where Lua does.
 */
#include <ctype.h>
#include <lauxlib.h>
#include <math.h>
#include <string.h>

#include "script/sandbox/sandbox.h"
#include "script/vm.h"

enum { MOST_CAPTURES = 32, DEEPEST = 200, POLL_STEPS = 1 << 14 };
#define HARMLESS_STEPS 1e6

typedef struct rehearsal {
    lua_State *L;
    const char *subject, *subject_end, *pattern_end;
    struct {
        const char *start, *end; /* no end while it is open */
    } captures[MOST_CAPTURES];
    int capture_count;
    size_t steps;
    bool malformed;
} rehearsal;

static void spend(rehearsal *r, size_t steps)
{
    if ((r->steps += steps) < POLL_STEPS)
        return;
    r->steps = 0;
    fl_vm_poll(r->L);
}

static const char *give_up(rehearsal *r)
{
    r->malformed = true;
    return NULL;
}

/* The character after a %: a class, or itself. */
static bool escape_has(unsigned char escape, unsigned char c)
{
    static const char letters[] = "acdglpsuwx";
    static int (*const tests[])(int) = {isalpha, iscntrl, isdigit, isgraph, islower,
                                        ispunct, isspace, isupper, isalnum, isxdigit};
    const char *letter = isalpha(escape) ? strchr(letters, tolower(escape)) : NULL;

    if ((escape | 0x20) == 'z') /* %z is no longer in the manual, but Lua still has it */
        return !c == (escape == 'z');
    if (!letter)
        return c == escape;
    return (tests[letter - letters](c) != 0) == (islower(escape) != 0);
}

/* Whether the single-character class from `at` to `end` has `c`. */
static bool class_has(rehearsal *r, const char *at, const char *end, unsigned char c)
{
    const unsigned char *p = (const unsigned char *)at, *close = (const unsigned char *)end - 1;

    spend(r, (size_t)(end - at));
    if (*p != '[')
        return *p == '%' ? escape_has(p[1], c) : *p == '.' || *p == c;

    const bool negated = p[1] == '^';
    bool found = false;
    for (p += 1 + negated; p < close && !found;) {
        const int width = *p == '%' ? 2 : p[1] == '-' && p + 2 < close ? 3 : 1;

        found = width == 2 ? escape_has(p[1], c) : *p <= c && c <= p[width - 1];
        p += width;
    }
    return found != negated;
}

/* Where the single-character class at `p` ends. */
static const char *skip_class(rehearsal *r, const char *p)
{
    if (*p != '[') {
        p += *p == '%' ? 2 : 1;
        return p <= r->pattern_end ? p : give_up(r);
    }
    p += 1 + (p[1] == '^');
    for (const char *first = p; p < r->pattern_end; p += *p == '%' ? 2 : 1)
        if (*p == ']' && p != first)
            return p + 1;
    return give_up(r);
}

static const char *skip_balanced(rehearsal *r, const char *s, char open, char close)
{
    size_t level = 1;

    if (s == r->subject_end || *s != open)
        return NULL;
    for (s++; s < r->subject_end && level; s++) {
        spend(r, 1);
        level = *s == close ? level - 1 : level + (*s == open);
    }
    return level ? NULL : s;
}

static const char *skip_capture(rehearsal *r, const char *s, int number)
{
    if (number < 0 || number >= r->capture_count || !r->captures[number].end)
        return give_up(r);
    const char *start = r->captures[number].start;
    if (!start) /* a position, which equals no text */
        return NULL;
    const size_t size = (size_t)(r->captures[number].end - start);
    spend(r, size / 16);
    return size <= (size_t)(r->subject_end - s) && memcmp(s, start, size) == 0 ? s + size : NULL;
}

/* %b, %f or a back reference at `*p`: moves that past it, and gives the new place in the subject.
 */
static const char *skip_special(rehearsal *r, const char *s, const char **p)
{
    const char letter = (*p)[1], *rest = *p + 2;

    if (letter == 'b') {
        if (r->pattern_end - rest < 2)
            return give_up(r);
        *p = rest + 2;
        return skip_balanced(r, s, rest[0], rest[1]);
    }
    if (letter != 'f') {
        *p = rest;
        return skip_capture(r, s, letter - '1');
    }
    if (*rest != '[' || !(*p = skip_class(r, rest)))
        return give_up(r);
    const bool starts = !class_has(r, rest, *p, (unsigned char)(s > r->subject ? s[-1] : '\0')) &&
                        class_has(r, rest, *p, (unsigned char)*s);
    return starts ? s : NULL;
}

static const char *rehearse(rehearsal *r, const char *s, const char *p, int depth);

static const char *rehearse_bracket(rehearsal *r, const char *s, const char *p, int depth)
{
    const char *end;
    int at = r->capture_count;

    if (*p == '(') {
        const bool is_position = p[1] == ')';

        if (at == MOST_CAPTURES)
            return give_up(r);
        r->captures[at].start = is_position ? NULL : s;
        r->captures[at].end = is_position ? s : NULL;
        r->capture_count++;
        if (!(end = rehearse(r, s, p + 1 + is_position, depth + 1)))
            r->capture_count = at;
        return end;
    }
    while (at && r->captures[at - 1].end)
        at--;
    if (!at--)
        return give_up(r);
    r->captures[at].end = s;
    if (!(end = rehearse(r, s, p + 1, depth + 1)))
        r->captures[at].end = NULL;
    return end;
}

/* The class from `p` to `sign` has matched at `s`, and `*sign` is one of * + - ?. */
static const char *rehearse_repeat(rehearsal *r, const char *s, const char *p, const char *sign,
                                   int depth)
{
    const char *least = s + (*sign == '+'), *most = *sign == '-' ? s : s + 1, *end;

    while ((*sign == '*' || *sign == '+') && most < r->subject_end &&
           class_has(r, p, sign, (unsigned char)*most))
        most++;
    for (const char *at = most; !(end = rehearse(r, at, sign + 1, depth + 1)) && !r->malformed;) {
        if (*sign == '-' ? at == r->subject_end || !class_has(r, p, sign, (unsigned char)*at)
                         : at == least)
            break;
        at += *sign == '-' ? 1 : -1;
    }
    return end;
}

/* Where a match of the pattern from `p` on ends if it starts at `s`, or NULL. */
static const char *rehearse(rehearsal *r, const char *s, const char *p, int depth)
{
    if (depth > 4 * DEEPEST) /* well past where Lua says "pattern too complex" */
        return give_up(r);
    while (s && p < r->pattern_end) {
        spend(r, 1);
        if (*p == '(' || *p == ')')
            return rehearse_bracket(r, s, p, depth);
        if (*p == '$' && p + 1 == r->pattern_end)
            return s == r->subject_end ? s : NULL;
        if (*p == '%' && p[1] && strchr("bf0123456789", p[1])) {
            s = skip_special(r, s, &p);
            continue;
        }
        const char *next = skip_class(r, p);
        if (!next)
            return NULL;
        const bool matches = s < r->subject_end && class_has(r, p, next, (unsigned char)*s);
        const bool repeats = next < r->pattern_end && *next && strchr("*+-?", *next);
        if (matches && repeats)
            return rehearse_repeat(r, s, p, next, depth);
        if (!matches && (!repeats || *next == '+'))
            return NULL;
        s += matches;
        p = next + repeats;
    }
    return s;
}

static double most_steps(size_t subject_size, const char *pattern, size_t size)
{
    double choices = (double)subject_size + 2, steps = choices * (double)(size + 1);

    for (size_t i = 0; i < size && steps <= HARMLESS_STEPS; i++)
        if (pattern[i] && (strchr("*+-?", pattern[i]) ||
                           (pattern[i] == '%' && strchr("b123456789", pattern[i + 1]))))
            steps *= choices;
    return steps;
}

/* Where an `init` argument points, from 0; past the end if it does. */
static size_t start_offset(lua_State *L, int argument, size_t size)
{
    const lua_Integer init = argument ? luaL_optinteger(L, argument, 1) : 1;

    if (init > 0)
        return (size_t)init - 1;
    return init == 0 || init < -(lua_Integer)size ? 0 : size - (size_t)-init;
}

static int guard(lua_State *L, int init_argument, bool may_anchor, lua_Integer most_matches)
{
    size_t size, pattern_size;
    const char *subject = luaL_checklstring(L, 1, &size);
    const char *pattern = luaL_checklstring(L, 2, &pattern_size), *last_end = NULL;
    const size_t offset = start_offset(L, init_argument, size);

    if (offset > size || most_steps(size - offset, pattern, pattern_size) <= HARMLESS_STEPS)
        return fl_sandbox_original(L);

    const bool anchored = may_anchor && *pattern == '^';
    rehearsal r = {.L = L,
                   .subject = subject,
                   .subject_end = subject + size,
                   .pattern_end = pattern + pattern_size};
    for (const char *s = subject + offset; most_matches > 0 && !r.malformed;) {
        r.capture_count = 0;
        const char *end = rehearse(&r, s, pattern + anchored, 0);
        const bool counts = end && end != last_end;

        if (anchored || (!counts && s == r.subject_end))
            break;
        most_matches -= counts;
        s = counts ? last_end = end : s + 1;
    }
    return fl_sandbox_original(L);
}

/* Lua's plain search is quadratic at worst, and memmem is not. */
static int find_plain(lua_State *L)
{
    size_t size, needle_size;
    const char *subject = lua_tolstring(L, 1, &size), *needle = lua_tolstring(L, 2, &needle_size);
    const size_t offset = start_offset(L, 3, size);
    const char *found =
        offset > size ? NULL : memmem(subject + offset, size - offset, needle, needle_size);

    if (!found) {
        lua_pushnil(L);
        return 1;
    }
    lua_pushinteger(L, found - subject + 1);
    lua_pushinteger(L, found - subject + (lua_Integer)needle_size);
    return 2;
}

static int guard_find(lua_State *L)
{
    size_t size, plain = 0;

    luaL_checkstring(L, 1);
    const char *pattern = luaL_checklstring(L, 2, &size);
    while (plain < size && (!pattern[plain] || !strchr("^$*+?.([%-", pattern[plain])))
        plain++;
    return plain == size || lua_toboolean(L, 4) ? find_plain(L) : guard(L, 3, true, 1);
}

static int guard_match(lua_State *L)
{
    return guard(L, 3, true, 1);
}

static int guard_gmatch(lua_State *L)
{
    return guard(L, 3, false, LUA_MAXINTEGER);
}

static int guard_gsub(lua_State *L)
{
    size_t size = 0, captures = 0;
    const char *text = lua_type(L, 3) == LUA_TSTRING ? lua_tolstring(L, 3, &size) : "";

    /* An empty capture costs time and no memory, so the cap does not bound these. */
    for (size_t i = 0; i < size; i++)
        captures += text[i] == '%' && isdigit((unsigned char)text[++i]);
    if (captures > MOST_CAPTURES && (double)captures * (double)lua_rawlen(L, 1) > 1e8)
        return fl_raise(L, "the replacement has too many captures for a subject this large");
    fl_sandbox_watch_callback(L, 3);
    return guard(L, 0, true, luaL_optinteger(L, 4, LUA_MAXINTEGER));
}

void fl_sandbox_guard_patterns(lua_State *L)
{
    fl_sandbox_guard(L, "find", guard_find);
    fl_sandbox_guard(L, "gmatch", guard_gmatch);
    fl_sandbox_guard(L, "gsub", guard_gsub);
    fl_sandbox_guard(L, "match", guard_match);
}
