/*
 * import: another manager's configuration, as a policy.
 *
 * Errors among the faults are input that cannot be understood. Warnings are the losses: settings
 * that matter and are not carried over.
 */
#pragma once

#include <jansson.h>

#include "sm/policy/faults.h"

enum { IMPORT_BYTES_MAX = 16 << 20 };

enum source_kind {
	SOURCE_CONF,
	SOURCE_PARTITIONS,
	SOURCE_QOS_POLICY,
	SOURCE_GUID2LID,
	SOURCE_GUID2MKEY,
	SOURCE_OPA_FM,
	SOURCE_COUNT
};

struct import_request {
	struct source {
		const char *path, *text; /* NULL if it is not given */
	} sources[SOURCE_COUNT];
	const char *instance; /* of opa-fm; NULL for the first that starts */
	const char *keys_path; /* where the caller will put the keys, or NULL */
};

struct import_result {
	char *policy; /* YAML that has been checked, or NULL after an error */
	char *keys; /* the keys file, or NULL if none is needed; never print it */
	unsigned grave_losses; /* those that the user must accept in so many words */
};

/* Free the result's texts with g_free(). */
struct import_result import_run(const struct import_request *request, struct faults *faults);
