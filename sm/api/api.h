/*
 * api: the control socket's commands over HTTP, for the users of the keys file.
 *
 *   screen (site, login, role) -> parse (routes.h) -> the command -> its answer, with a status
 *
 * Passwords are hashed on a thread of their own, so a flood of wrong ones delays no known caller.
 */
#pragma once

#include "sm/core/control.h"
#include "sm/core/subnet.h"

/* For any thread. It sees that the call is ended. */
typedef void api_dispatch(void *context, const char *command, bool privileged,
			  struct control_call *call);

/* It opens no port until the policy says so. */
struct api *api_new(struct subnet *subnet, api_dispatch *dispatch, void *context);
/* Follows the policy. Call it when that may have changed, and every second or so. */
void api_step(struct api *api, uint64_t now);
/* Commands that are under way may still end afterwards, while the journal lives. */
void api_free(struct api *api);
