/* The steps that one switch goes through, and the requests of each. */
#include "sm/sweep/adaptive/private.h"

enum { BLOCKS_QUEUED = 52 };

/* Paths through a switch may be down while it is stopped, so each is finished quickly. */
enum { STOPS_AT_ONCE = 16 };

static void advance(struct adaptive *adaptive, node_id node)
{
	struct job *job = &adaptive->switches[node].job;

	while (!job->pending && job->step && !job->failed && *job->step) {
		if ((*job->step)(adaptive, node)) {
			job->step++;
			job->cursor = 0;
		}
	}
	if (job->pending || !job->step)
		return;
	job->step = NULL;
	adaptive->stopping -= adaptive->switches[node].is_stopping;
}

static void admit(struct adaptive *adaptive)
{
	while (adaptive->stopping < STOPS_AT_ONCE && adaptive->waiting.length) {
		adaptive->stopping++;
		advance(adaptive, GPOINTER_TO_UINT(g_queue_pop_head(&adaptive->waiting)));
	}
}

void job_run(struct adaptive *adaptive, node_id node, step_fn *const *steps)
{
	adaptive->switches[node].job = (struct job){ .step = steps };
	if (adaptive->switches[node].is_stopping)
		g_queue_push_tail(&adaptive->waiting, GUINT_TO_POINTER(node));
	else
		advance(adaptive, node);
	admit(adaptive);
}

void job_add(struct adaptive *adaptive, node_id node, struct operation operation, const void *data)
{
	operation.value = node;
	adaptive->switches[node].job.pending++;
	exchange_add(adaptive->exchange, adaptive, operation, data);
}

void job_answered(const struct operation *operation)
{
	state_of(operation)->job.pending--;
	advance(operation->owner, operation->value);
	admit(operation->owner);
}

void job_cache(struct model *model, const struct operation *operation, const uint8_t *data)
{
	operation_cache(model, operation, data);
	job_answered(operation);
}

void job_surprised(struct adaptive *adaptive, node_id node, const char *what)
{
	struct switch_state *state = &adaptive->switches[node];

	if (!state->is_benched && adaptive->model->term && is_wanted(adaptive))
		report_surprise(adaptive, node, what);
	state->is_benched = state->job.failed = true;
}

void job_failed(struct model *model, const struct operation *operation, int status)
{
	if (is_refusal(status)) {
		g_autofree char *what = g_strdup_printf(
			"did not serve a %s of attribute %#x, block %u (status %#x)",
			operation->type->set ? "Set" : "Get", operation->attribute,
			operation->block, MAX(status, 0));

		job_surprised(operation->owner, operation->value, what);
	}
	if (!state_of(operation)->job.failed || !state_of(operation)->is_starting)
		operation_failed(model, operation, status);
	state_of(operation)->job.failed = true;
	job_answered(operation);
}

struct operation block_at(const struct adaptive *adaptive, node_id node, uint16_t attribute,
			  unsigned block, const struct operation_type *type)
{
	struct operation operation =
		table_at(adaptive->model, port_id_of(adaptive->fabric, node, 0), attribute, block,
			 ADAPTIVE_BLOCK_SIZE);

	operation.type = type;
	return operation;
}

bool job_queue(struct adaptive *adaptive, struct operation first, const uint8_t *states,
	       unsigned count)
{
	struct job *job = &adaptive->switches[first.node].job;

	for (; job->cursor < count && job->pending < BLOCKS_QUEUED; job->cursor++) {
		first.block = job->cursor;
		if (!states || states[job->cursor] & BLOCK_IS_DUE)
			job_add(adaptive, first.node, first, NULL);
	}
	return job->cursor >= count;
}
