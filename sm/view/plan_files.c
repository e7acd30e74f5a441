#include <errno.h>
#include <glib.h>
#include <unistd.h>

#include "ib/topology/dumps.h"
#include "ib/topology/group_dump.h"
#include "ib/topology/topology.h"
#include "sm/view/plan_report.h"

enum plan_file {
	FILE_TOPOLOGY,
	FILE_TABLES,
	FILE_LEVELS,
	FILE_MAPS,
	FILE_ORDER,
	FILE_GROUPS,
	FILE_COUNT
};

static const char *const file_names[FILE_COUNT] = { "fabric.topo", "lfts",  "psl",
						    "slvl",	   "order", "groups" };

static void write_contents(const struct plan *plan, enum plan_file file, FILE *out)
{
	if (file == FILE_TOPOLOGY)
		topology_write(plan->fabric, out);
	else if (file == FILE_TABLES)
		dumps_write_tables(plan->fabric, plan->routes, out);
	else if (file == FILE_LEVELS)
		dumps_write_levels(plan->fabric, plan->routes, out);
	else if (file == FILE_MAPS)
		dumps_write_maps(plan->fabric, plan->routes, out);
	else if (file == FILE_GROUPS)
		group_dump_write(plan->fabric, plan->routes, out);
	else
		for (uint32_t i = 0; i < plan_outline(plan)->host_count; i++)
			fprintf(out, "%u\n",
				plan->fabric->ports[plan_outline(plan)->host_order[i]].lid);
}

static int refuse(const char *path, struct error *err)
{
	int code = errno;

	return error_set(err, -code, "cannot write %s: %s; choose another folder with --out", path,
			 g_strerror(code));
}

static int write_file(const struct plan *plan, enum plan_file file, const char *path,
		      struct error *err)
{
	FILE *out = fopen(path, "wxe");

	if (!out)
		return refuse(path, err);
	write_contents(plan, file, out);

	bool failed = ferror(out);

	return fclose(out) || failed ? refuse(path, err) : 0;
}

int plan_write_files(const struct plan *plan, bool adaptive, const char *folder, struct error *err)
{
	int result = g_mkdir_with_parents(folder, 0777) ? refuse(folder, err) : 0;
	char *drafts[FILE_COUNT];

	for (unsigned file = 0; file < FILE_COUNT; file++) {
		drafts[file] = g_strdup_printf("%s/.%s.%d", folder, file_names[file], getpid());
		result = result ?: write_file(plan, file, drafts[file], err);
	}
	for (unsigned file = 0; file < FILE_COUNT; file++) {
		g_autofree char *path = g_build_filename(folder, file_names[file], NULL);
		/* The groups of an earlier plan would not suit these tables. */
		bool is_wanted = adaptive || file != FILE_GROUPS;

		if (!result &&
		    (is_wanted ? rename(drafts[file], path) : unlink(path) && errno != ENOENT))
			result = refuse(path, err);
		if (result || !is_wanted)
			unlink(drafts[file]);
		g_free(drafts[file]);
	}
	return result;
}
