/* The web page as a file: it holds the answers that the live one would ask for first. */
#include <glib.h>

#include "sm/core/journal.h"
#include "sm/core/task.h"
#include "sm/daemon/bulletin.h"
#include "sm/page/page.h"
#include "sm/view/map.h"

enum { PROBLEMS_SAVED = 1000 };

/* As much of `status` as the page shows. */
static json_t *gather_status(struct subnet *subnet)
{
	unsigned count;
	json_t *problems = journal_problems(subnet->journal, PROBLEMS_SAVED, &count);
	json_t *status = json_pack("{so si sb}", "problems", problems, "problem_count", count,
				   "observing", subnet->observe);

	for (enum task_id id = TASK_HA; id <= TASK_SWEEP; id++)
		if (subnet->tasks[id])
			task_type(subnet->tasks[id])->status(task_state(subnet->tasks[id]), status);
	bulletin_add_problems(subnet, status);
	return status;
}

void view_write_html(const struct view *view, FILE *out)
{
	json_auto_t *status = view->subnet ? gather_status(view->subnet) : json_null();
	char *saved = NULL;
	size_t size;
	FILE *data = open_memstream(&saved, &size);

	if (!data)
		g_error("there is no memory for the page");
	fputs("{\"status\":", data);
	json_dumpf(status, data, JSON_COMPACT | JSON_ENCODE_ANY);
	fputs(",\"map\":", data);
	map_write(view, data);
	fputs(",\"virtual\":", data);
	map_write_virtual(view, data);
	fputs("}", data);
	fclose(data);

	g_autofree char *page = page_text(saved);

	fputs(page, out);
	free(saved);
}
