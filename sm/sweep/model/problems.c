/* The open problems that belong to one port. */
#include "sm/sweep/model/model.h"

static const struct {
	const char *kind;
	enum severity severity;
} problems[PORT_PROBLEM_COUNT] = {
	[PROBLEM_SILENT_NODE] = { "silent_node", SEVERITY_WARNING },
	[PROBLEM_RENAMED] = { "node_renamed", SEVERITY_WARNING },
	[PROBLEM_SILENT_LINK] = { "silent_link", SEVERITY_WARNING },
	[PROBLEM_DUPLICATE_GUID] = { "duplicate_guid", SEVERITY_ERROR },
	[PROBLEM_INVALID_DEVICE] = { "invalid_device", SEVERITY_ERROR },
	[PROBLEM_PARTITIONS_UNFIT] = { "partitions_unfit", SEVERITY_WARNING },
	[PROBLEM_FIXED_LANES] = { "fixed_lanes", SEVERITY_WARNING },
	[PROBLEM_BUFFER_SPACE] = { "buffer_space", SEVERITY_ERROR },
};

struct name port_subject(const struct model *model, port_id port)
{
	struct name subject;

	snprintf(subject.text, sizeof(subject.text), "0x%016" G_GINT64_MODIFIER "x/%u",
		 node_of(model->fabric, port)->guid, model->fabric->ports[port].number);
	return subject;
}

void port_problem_open(struct model *model, port_id port, enum port_problem problem,
		       const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);

	va_end(arguments);
	journal_open_problem_at(model->journal, site_of(model->fabric, port),
				problems[problem].severity, problems[problem].kind,
				port_subject(model, port).text, "%s", text);
	model->ports[port].problems |= 1U << problem;
}

bool port_problem_close(struct model *model, port_id port, enum port_problem problem)
{
	if (!(model->ports[port].problems >> problem & 1))
		return false;
	model->ports[port].problems &= ~(1U << problem);
	return journal_close_problem(model->journal, problems[problem].kind,
				     port_subject(model, port).text);
}

void port_problems_close(struct model *model, port_id port)
{
	for (enum port_problem problem = 0; problem < PORT_PROBLEM_COUNT; problem++)
		port_problem_close(model, port, problem);
	model->ports[port].refused = false;
}
