/* --scripts-from: follows ConfigMaps by watch, hands their files to the engine's scripts, and says
 * on each ConfigMap what became of it. docs/formats.md has the format of that annotation. */
#ifndef FL_DAEMON_CONFIGMAPS_H
#define FL_DAEMON_CONFIGMAPS_H

#include "base/error.h"
#include "finlua/engine.h"

typedef struct fl_configmaps fl_configmaps;

fl_configmaps *fl_configmaps_new(finlua_engine *engine, const char *namespace,
                                 const char *selector);

/* Whether its ConfigMaps have been read, and no script waits for its turn to load. */
bool fl_engine_has_all_scripts(const finlua_engine *engine);

/* Each of these takes NULL. Freeing unloads the scripts. */
void fl_configmaps_free(fl_configmaps *configmaps);

/* Whether their scripts have been loaded at least once. */
bool fl_configmaps_are_read(const fl_configmaps *configmaps);

/* Whether they are not, or something is being written about them. */
bool fl_configmaps_are_busy(const fl_configmaps *configmaps);

/* Writes the news, if the engine is at work. Call it now and then. */
void fl_configmaps_report(fl_configmaps *configmaps);

#endif
