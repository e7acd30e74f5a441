/* export: the files with which OpenSM takes a fabric back as it is. */
#pragma once

#include "sm/core/control.h"
#include "sm/core/ledger.h"
#include "sm/core/snapshot.h"

/*
 * An object from each file's name to its text: guid2lid, guid2mkey and partitions.conf. It holds
 * the M_Keys. The ledger adds the LIDs of ports that are away.
 */
json_t *export_opensm(const struct snapshot *snapshot, struct ledger *ledger);

/* "export", which answers with that object. */
extern const struct control_command policy_commands[];
