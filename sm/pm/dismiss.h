/* dismiss: the part of `maism ack` that closes other owners' problems. It needs no poll. */
#pragma once

#include <jansson.h>

#include "ib/base/error.h"
#include "sm/core/subnet.h"

/*
 * Both add to `list` in the form of port_findings_json(), with the problem's kind as the finding,
 * no ends, and its "names" and "text".
 */
void dismiss_list(struct subnet *subnet, json_t *list);
/* Closes those that `request` means; see ack_apply(). Fails if its name is ambiguous. */
int dismiss_apply(struct subnet *subnet, const json_t *request, json_t *list, struct error *err);
