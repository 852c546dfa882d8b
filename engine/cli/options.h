/* Every option, in the order of --help: its name in C, its letter, its name, its value and its
 * help. Whoever includes this defines DEFINE_OPTION first. */
DEFINE_OPTION(FILE, 'f', "filename", "FILE",
              "objects to create and delete: YAML, JSON, a folder of those, or -")
DEFINE_OPTION(WITH, 0, "with", "FILE", "objects that are there too, and are not deleted")
DEFINE_OPTION(REPLY, 0, "reply", "STATUS|FILE",
              "answer HTTP requests with a status, or from a file of answers")
DEFINE_OPTION(LIVE, 0, "live", NULL, "send HTTP requests, and run in real time")
DEFINE_OPTION(ATTEMPTS, 0, "attempts", "N", "stop each key after N attempts (10)")
DEFINE_OPTION(CRASH, 0, "crash", NULL, "run again with a crash at each request and write in turn")
DEFINE_OPTION(DELETE_NAMESPACE, 0, "delete-namespace", NULL,
              "delete the objects' whole namespaces, all at once")
DEFINE_OPTION(APPROVE, 0, "approve", NULL, "approve the objects once they are deleted")
DEFINE_OPTION(COPY, 0, "copy", NULL,
              "create the objects as copies, as a restore from a backup would")
DEFINE_OPTION(ADOPT, 0, "adopt", NULL, "adopt the copies before they are deleted")
DEFINE_OPTION(RESTORE, 0, "restore", NULL, "restore the objects once they are deleted")
DEFINE_OPTION(DESELECT, 0, "deselect", NULL, "take the objects' labels off, and do not delete them")
DEFINE_OPTION(SWEEP, 0, "sweep", NULL, "in the end, run each inventory and clean up its orphans")
DEFINE_OPTION(CASCADE, 0, "cascade", "HOW", "background, foreground or orphan (background)")
DEFINE_OPTION(SCRIPT, 0, "script", "PATH", "show the first call of these scripts, from a dry run")
DEFINE_OPTION(FROM, 0, "from", "FILE", "take manifests or an audit in place of the inventories")
DEFINE_OPTION(EXECUTE, 'e', "execute", "CODE", "run this code in place of a file")
DEFINE_OPTION(ONCE, 0, "once", NULL, "end when nothing is left to do")
DEFINE_OPTION(TIMEOUT, 0, "timeout", "SECONDS",
              "end --once or --dry-run by then at the latest (300)")
DEFINE_OPTION(DRY_RUN, 0, "dry-run", NULL, "run once, write nothing, and say what would happen")
DEFINE_OPTION(LISTEN, 0, "listen", "[IP]:PORT", "serve /metrics, /healthz and /readyz")
DEFINE_OPTION(LEADER_ELECT, 0, "leader-elect", NULL, "work only while holding a Lease")
DEFINE_OPTION(SHARD, 0, "shard", "I/N", "take the objects of shard I, from 0, of N")
DEFINE_OPTION(AUDIT, 0, "audit", "FILE",
              "append how each cleanup ends, as JSON; - is standard output")
DEFINE_OPTION(SCRIPTS_FROM, 0, "scripts-from", "SELECTOR",
              "also the scripts in these ConfigMaps of the engine's own namespace")
DEFINE_OPTION(YES, 0, "yes", NULL, "do it, and do not only show it")
DEFINE_OPTION(DELETING, 0, "deleting", NULL, "only deleted objects; an approved one only by name")
DEFINE_OPTION(UID, 0, "uid", "UID", "only the object that has or had this UID")
DEFINE_OPTION(SINCE, 0, "since", "DURATION", "only what was deleted within this time, such as 2h")
DEFINE_OPTION(INTO_EXISTING, 0, "into-existing", NULL,
              "also into a namespace that somebody has made again")
DEFINE_OPTION(ONTO_EXISTING, 0, "onto-existing", NULL,
              "give the id to an object that has the name now")
DEFINE_OPTION(FRESH, 0, "fresh", NULL, "give each copy its own UID as its id")
DEFINE_OPTION(REASON, 0, "reason", "TEXT", "why, for whoever looks later")
DEFINE_OPTION(FORGET, 0, "forget", "STEP",
              "drop this step from the journal first, so that it runs again")
DEFINE_OPTION(IMAGE, 0, "image", "IMAGE", "an image whose entry point is finlua")
DEFINE_OPTION(HELM, 0, "helm", "DIR", "write a Helm chart there, and print no YAML")
DEFINE_OPTION(SCRIPTS_FOR, 0, "scripts-for", "NAME",
              "print only a ConfigMap and its rights, for the running engine NAME")
DEFINE_OPTION(ACCOUNT_ANNOTATION, 0, "service-account-annotation", "NAME=VALUE",
              "annotate the ServiceAccount, as for a cloud's identity")
DEFINE_OPTION(SET_SECRET, 0, "set-secret", "NAME=SECRET/KEY",
              "set finlua.config.NAME from a Secret that exists")
DEFINE_OPTION(SHARDS, 0, "shards", "N", "split the objects among N Deployments (1)")
DEFINE_OPTION(ADMISSION_POLICY, 0, "admission-policy", NULL,
              "also set the keys at creation, by a MutatingAdmissionPolicy")
DEFINE_OPTION(ADMISSION_API, 0, "admission-api", "VERSION",
              "of that policy: v1 from Kubernetes 1.36 on (the cluster's, or v1beta1)")
DEFINE_OPTION(NO_GUARD, 0, "no-guard", NULL,
              "leave out the policies that refuse a deletion which would miss its cleanup")
DEFINE_OPTION(NO_RIGHTS_POLICY, 0, "no-rights-policy", NULL,
              "leave out the policy and the ClusterRole that outlast a deleted namespace of -n")
DEFINE_OPTION(NAME, 0, "name", "NAME", "of the Lease and the manifests (made from the keys)")
DEFINE_OPTION(OWN_NAMESPACE, 0, "own-namespace", "NAME", "where the engine and its Lease are")
DEFINE_OPTION(WATCH, 'w', "watch", NULL, "keep showing it, until the named objects are gone")
DEFINE_OPTION(OUTPUT, 'o', "output", "FORMAT", "table or json (table)")
DEFINE_OPTION(KUBECONFIG, 0, "kubeconfig", "FILE",
              "in place of KUBECONFIG, ~/.kube/config or the Pod's account")
DEFINE_OPTION(CONTEXT, 0, "context", "NAME", "in place of the current context")
DEFINE_OPTION(NAMESPACE, 'n', "namespace", "NAME", "only this namespace (all)")
DEFINE_OPTION(ALL_NAMESPACES, 'A', "all-namespaces", NULL, "every namespace, which is the default")
DEFINE_OPTION(QPS, 0, "qps", "N", "at most N requests a second to the API server (no limit)")
DEFINE_OPTION(BURST, 0, "burst", "N", "requests that may go at once under --qps (the same N)")
DEFINE_OPTION(SET, 0, "set", "NAME=VALUE", "set finlua.config.NAME")
DEFINE_OPTION(SET_FILE, 0, "set-file", "NAME=FILE", "the same from a file, and masked in logs")
DEFINE_OPTION(ALLOW_HOST, 0, "allow-host", "HOST",
              "let scripts reach only HOST, HOST:PORT or *.DOMAIN (any)")
DEFINE_OPTION(SCRIPT_MEMORY, 0, "script-memory", "MIB", "memory for each script (64)")
DEFINE_OPTION(SCRIPT_CPU, 0, "script-cpu", "SECONDS", "CPU for each attempt (5)")
DEFINE_OPTION(ATTEMPT_TIMEOUT, 0, "attempt-timeout", "SECONDS",
              "time for each attempt, unless its key sets a timeout (60)")
DEFINE_OPTION(LOG_LEVEL, 0, "log-level", "LEVEL", "debug, info, warn or error (info)")
DEFINE_OPTION(LOG_FORMAT, 0, "log-format", "FORMAT", "text or json (text)")
DEFINE_OPTION(HELP, 'h', "help", NULL, "show this")
#undef DEFINE_OPTION
