/* Drives the real core on virtual clocks, against the in-memory store, through a network that
 * spoils things. One seed decides everything.
 *
 *   world.c    one run: engines, their crashes, pauses and reloads, and time
 *   users.c    what people and other controllers do to the objects
 *   wire.c     the store as an engine sees it
 *   scripts.c  cleanups that succeed, fail, wait and hang
 *   steps.c    the steps of those cleanups, and the judge of them
 *   secrets.c  the Secrets that the first key protects, and the judge of them
 *   holds.c    pauses, approvals, delays, brakes and rates on the first key, and the judge of them
 *   others.c   commands, a rival, a server that starts, a pruner of Leases, and the judge of them
 *   host.c     a host that hands objects to an engine which is running
 *   sweep.c    a sweep of objects that the store never had, and the judge of it
 *   judge.c    the invariants of docs/guarantees.md
 *   strain.c   another kind of run, with many objects and no faults but overload
 *   undo.h     a third kind, with tombstones, late cleanups, copies and restores
 *   deselect.c a fourth, with labels that flap and selections that are mistyped
 */
#ifndef FL_SPEC_SIMULATION_H
#define FL_SPEC_SIMULATION_H

#include "client/election.h"
#include "object/meta.h"
#include "reconcile/task/call.h"
#include "reconcile/task/task.h"
#include "store/internal.h"

enum { NAMES = 3, LIVES = 48, ENGINES = 2, KEYS = 2, STEPS = 3, SECRETS = 2, GIVE_UP_SECONDS = 20 };
enum { DELAY_SECONDS = 5, BRAKE = 2, BRAKE_SECONDS = 20, RATE = 2, RATE_SECONDS = 3 };

extern const char *const KEY[KEYS], *const LABEL[2], *const NAME[NAMES];

/* An alias of each key, in some versions of its script. */
extern const char *const ALIAS[KEYS];

/* In other versions the key has this name, which selects nothing, and its usual one is an alias. */
extern const char *const NEW_NAME[KEYS];

/* One step of one key on one UID. */
typedef struct step_life {
    bool is_begun, has_run, has_run_as_first;
    int64_t done_at; /* the version at which its value was saved, or 0 */
    char id[40];
} step_life;

/* One UID, as the store has it. Its UID is its index. */
typedef struct life {
    bool exists, is_deleting, was_labelled, was_retired;
    bool has_key[KEYS], has_alias[KEYS], has_label[2];
    int64_t deleted_at;
    int64_t approved_at; /* in milliseconds, or 0 */
    step_life steps[KEYS][STEPS];
    int needs;                   /* the Secret that it names while it has the first key, or -1 */
    int64_t needs_since;         /* a version of the store */
    const struct life *namesake; /* of a swept one: what had its name when the sweep began */
} life;

/* What one engine has done about one key on one UID. */
typedef struct effort {
    bool is_running;
    bool has_stood_by;                   /* the engine has, during the attempt that is running */
    bool was_tried[2], has_succeeded[2]; /* by a version that answers for the key; for its alias */
    /* Under the key's usual name and under its new one: */
    bool is_open[2];         /* the reconciler has made an attempt, and reported no ending since */
    bool has_written[2];     /* it has taken a name off since then */
    bool knows_value[STEPS]; /* the step has given one in this task */
    unsigned remembered;     /* the version under which it must not run again, or 0 */
} effort;

typedef struct script {
    unsigned version; /* 0 while its file is gone */
    unsigned label, concurrency;
    bool metadata_only, has_when, has_alias, is_renamed;
} script;

/* What the wire has shown one process, and what that has started, of the first key. */
typedef struct sight {
    bool has_read, has_listed; /* the pauses, and all objects, since it took up its work */
    bool was_called;
    double rival_since, stop_since; /* 0 for none */
    double pruned_until;
    uint64_t rewritten;
    bool is_shown_rival; /* by the last list or event, even if no watch has opened since */
    unsigned rewrites;
    int64_t paused_at, resumed_at;
    bool has_attempted[LIVES];
    double starts[RATE];
    unsigned start_count;
} sight;

typedef struct engine {
    struct world *world;
    fl_clock clock;
    fl_log log;
    fl_store store;
    fl_election *election;
    fl_reconciler *reconciler;
    fl_brakes brakes;
    fl_audit audit;
    sight sight;
    fl_host_call call; /* its `pass` is NULL unless the host waits for it */
    fl_pass pass;
    bool call_had_key[KEYS];
    fl_call *sweep;
    bool is_alive;
    double booted_at, sleeps_until, latest_wall;
    effort efforts[LIVES][KEYS];
    effort unsaved_efforts[LIVES][KEYS]; /* of a host's calls and of sweeps */
    bool was_told_gone[LIVES];
} engine;

typedef struct world {
    uint64_t seed;
    bool is_traced;
    fl_clock clock;
    fl_memory *memory;
    const fl_kind *kind, *secret_kind, *review_kind, *lease_kind;
    int64_t secret_deleted_at[SECRETS]; /* a version of the store; 0 while it lives */
    fl_link messages;

    /* What this seed is like. The rates are in percent, and fall to 0 when the faults stop. */
    unsigned engine_count, fault_rate, drop_rate, meddling_rate, failure_rate;
    bool elects, rewinds, loses_kind, gives_up, is_ordered, writes_changes, has_steps, renames,
        has_renamed, protects;
    bool audits, has_holds, has_delay, has_approval, has_brake, has_rate;
    bool is_hot;        /* somebody writes just before each write of an engine */
    bool is_fickle;     /* a script is often reloaded while one of its attempts runs */
    int64_t resumed_at; /* of the latest resume, in milliseconds */
    fl_timer edit;      /* does that */
    unsigned edited_key;
    double latency;
    double refuses_until, lacks_kind_until; /* the server starts */
    double prunes_until;                    /* somebody deletes the Lease of pauses at once */

    engine engines[ENGINES];
    script scripts[KEYS];
    life lives[LIVES];
    unsigned born, versions;
    bool has_hole;   /* an event was dropped without a sign */
    engine *writer;  /* of the request that the store is carrying out, or NULL */
    bool is_awaited; /* that request has not been cancelled */
    uint64_t writes, steps, releases;
} world;

/* world.c */

void world_run(world *w, uint64_t seed, bool is_traced);

/* An empty store, a clock and chance. */
void world_begin(world *w, uint64_t seed, bool is_traced);
const fl_kind *world_serve(world *w, const char *group, const char *resource, const char *name,
                           bool namespaced);

/* Gives an engine its clock, its log and the wire. */
void world_equip(world *w, engine *e);
unsigned world_pick(world *w, unsigned count);
bool world_chance(world *w, unsigned percent);
double world_seconds(world *w, double most);

/* Moves time on to the next timer, and at most to `limit`. */
void world_step(world *w, double limit);

/* Lets time pass in a run that has a judge of its own. */
void world_pass_unjudged(world *w, double seconds);
void world_edit_soon(world *w, unsigned key);
void world_trace(const world *w, const char *format, ...) FL_PRINTF(2);

/* A request of a person's, in the namespace "default". Takes the body over. NULL if it is refused.
 */
fl_json *world_ask(world *w, fl_verb verb, const fl_kind *kind, const char *name, fl_json *body);

/* Stands for an allocation that the simulation itself cannot do without. */
void *must(void *made);
fl_json *json_of(const char *format, ...) FL_PRINTF(1);

/* host.c */

/* Gives the keys their turn on some object, and saves nothing. Or cancels the call under way. */
void host_call(engine *e);

/* sweep.c */

void sweep_start(engine *e);
void judge_sweep_attempt(const engine *e, unsigned key, unsigned uid);

/* users.c */

/* Stores the object as it is, with its UID. */
void users_seed(world *w, const fl_json *object);

/* NULL if the name has no object. */
fl_json *users_read(world *w, const char *name);
fl_json *users_read_any(world *w);

/* Does anything at all, to the object of that name or, with NULL, to any. */
void users_act(world *w, const char *target);

/* Replaces the object with one whose metadata differs in little but the UID. It has the marks
 * of the first, which must not count. */
void users_swap_twin(world *w, const char *name);

void users_touch(world *w, const char *name);

/* wire.c */

void wire_init(engine *e);
void wire_drop_all(world *w);

/* A request with strings and a body of its own. */
fl_request wire_copy_request(const fl_request *request);
void wire_free_request(fl_request *copy);

/* scripts.c */

fl_finalizer *scripts_load(engine *e, unsigned key);

/* Takes the options over. */
void scripts_configure(const world *w, fl_finalizer *finalizer, fl_json *options);

/* steps.c */

/* An attempt's way through its steps. `done` is NULL for a host's call and a sweep. */
typedef struct walk {
    engine *engine;
    unsigned key, next, first;
    effort *done;
    const fl_json *object;
    fl_steps *steps;
    fl_step step;
} walk;

/* Begins the next step that has no value yet. False if there is none. */
bool steps_begin(walk *at);

/* Has the effect of the step that has begun, and says whether it gave a value. */
bool steps_run(walk *at);

void judge_journals(world *w, const fl_json *object);

/* secrets.c */

const char *secret_of(const fl_json *user);

/* Creates, deletes or strips one of them. */
void secrets_act(world *w);
void judge_user_write(world *w, fl_event_type type, const fl_json *object);
void judge_secret_write(world *w, const fl_json *old, const fl_json *object);
const char *judge_secrets_unsettled(const world *w);

/* holds.c */

void holds_choose(world *w);
void holds_configure(const world *w, fl_json *options);

/* Pauses, resumes, approves, or deletes the Lease of pauses. */
void holds_act(world *w);

/* Takes the record over. */
void holds_annotate_lease(world *w, const char *name, fl_json *stored);

/* Resumes, and gives the approvals that are missing. */
void holds_lift(world *w);

/* The wire is about to hand the engine a reply, or the object of an event. */
void holds_show(engine *e, const fl_request *request, const fl_json *shown);
void judge_pause(const engine *e, unsigned uid, const char *what);
void judge_holds_on_attempt(engine *e, unsigned uid, fl_origin origin);

/* others.c */

void others_act(world *w);

/* All but an uninstall in another namespace. */
void others_leave(world *w);

/* The engine has just made the Lease of pauses. */
void others_prune(engine *e, const fl_request *request);
void others_show(engine *e, const fl_request *request, const fl_json *shown, bool is_deleted);
void judge_others_on_attempt(const engine *e, unsigned uid);
void judge_others_on_add(const engine *e, const fl_request *request);

/* strain.c */

void strain_run(world *w, uint64_t seed, bool is_traced);

/* undo.c */

void undo_run(world *w, uint64_t seed, bool is_traced);

/* deselect.c */

void deselect_run(world *w, uint64_t seed, bool is_traced);

/* judge.c */

unsigned life_of(const fl_json *object);
_Noreturn void judge_fail(const world *w, const char *format, ...) FL_PRINTF(2);
void judge_write(void *world, fl_event_type type, const fl_json *old, const fl_json *object);
void judge_attempt(engine *e, unsigned key, const script *version, unsigned uid, fl_origin origin);
void judge_report(void *engine, const fl_report *report);
void judge_audit(fl_audit *audit, const char *line, size_t size);
void judge_step(const world *w);

/* Its reconciler has gone, so the engine may now do again what it has done. */
void judge_forget(engine *e);

/* What still has to happen, or NULL. */
const char *judge_unsettled(const world *w);

#endif
