/* control: commands on the daemon's socket. The module that owns the data declares them. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct control_call;
struct subnet;

struct control_command {
	const char *name;
	bool changes; /* only root, the daemon's own user and its group may call it */
	/* Otherwise it runs on another thread, and reads only what is published. */
	bool on_task_thread;
	/* `state` is its task's, or NULL. It ends the call, now or later. */
	void (*run)(struct subnet *subnet, void *state, struct control_call *call);
};

/*
 * Always an object, and untrusted. It lives until the call ends. Only "caller" is the daemon's own:
 * who gave the command, in words.
 */
const json_t *control_arguments(const struct control_call *call);
/* Exactly one of these ends a call, from any thread. The first takes over `result`. */
void control_reply(struct control_call *call, json_t *result);
void control_fail(struct control_call *call, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/*
 * A failure whose kind a program can tell, by "reason": "invalid" for -EINVAL, "not_found" for
 * -ENOENT, "unavailable" for -EAGAIN, and "conflict" for any other.
 */
void control_refuse(struct control_call *call, int code, const char *text);

/* For the daemon. It takes over `arguments`, and `done` takes over the answer. */
struct control_call *control_call_new(json_t *arguments,
				      void (*done)(void *context, json_t *answer), void *context);
/* Ends a call with an answer that another's `done` was given, and takes that over. */
void control_answer(struct control_call *call, json_t *answer);
