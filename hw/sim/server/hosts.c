#include "hw/sim/server/hosts.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <infiniband/umad.h>
#include <stdio.h>

struct host {
	char *root;
	bool written, failed;
	struct sim_port_facts ports[HOST_PORTS_MAX]; /* as the files have them */
};

struct hosts {
	struct sim *sim;
	const struct fabric *fabric;
	char *folder;
	GHashTable *by_node;
};

static const struct {
	const char *name, *model;
} devices[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = { "mlx5_0", "simulated HCA" },
	[DIALECT_OMNIPATH] = { "hfi1_0", "simulated HFI" },
};

static const char *const node_types[] = { "unknown", "CA", "switch", "router" };
static const char *const states[] = { "NOP", "DOWN", "INIT", "ARMED", "ACTIVE" };
static const char *const physical_states[] = {
	"<unknown>", "Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkUp",
};
static const char *const manager_folders[] = { "run", "var/lib", "var/log", "var/cache/opensm" };

#define NAME_IN(names, value) ((value) < G_N_ELEMENTS(names) ? (names)[value] : (names)[0])

port_id host_port(const struct fabric *fabric, node_id node, unsigned index)
{
	if (is_vport(node))
		return index ? NO_PORT : node;
	if (node >= fabric->node_count)
		return NO_PORT;
	if (node_is_switch(&fabric->nodes[node]))
		return index ? NO_PORT : port_id_of(fabric, node, 0);
	if (index >= MIN(fabric->nodes[node].port_count, HOST_PORTS_MAX))
		return NO_PORT;
	return port_id_of(fabric, node, index + 1);
}

static int remove_entry(const char *path, const struct stat *info G_GNUC_UNUSED,
			int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
	remove(path);
	return 0;
}

static void remove_tree(const char *root, const char *below)
{
	g_autofree char *path = g_build_filename(root, below, NULL);

	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static void make_folder(struct host *host, const char *below)
{
	g_autofree char *path = g_build_filename(host->root, below, NULL);

	host->failed |= g_mkdir_with_parents(path, 0755) != 0;
}

/* g_file_set_contents() claims disk blocks at once, which makes these files slow to remove. */
static bool write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");
	bool written = file && fputs(text, file) >= 0;

	return file && !fclose(file) && written;
}

/* A reader sees the old text or the new. An unchanged file is left alone, since most are. */
G_GNUC_PRINTF(4, 5)
static void put(struct host *host, const char *folder, const char *name, const char *format, ...)
{
	g_autofree char *path = g_build_filename(host->root, folder, name, NULL);
	g_autofree char *parent = g_path_get_dirname(path);
	g_autofree char *fresh = g_build_filename(host->root, ".new", NULL);
	g_autofree char *old = NULL;
	va_list args;

	va_start(args, format);
	g_autofree char *text = g_strdup_vprintf(format, args);

	va_end(args);
	if (!g_file_get_contents(path, &old, NULL, NULL)) {
		host->failed |= g_mkdir_with_parents(parent, 0755) || !write_file(path, text);
	} else if (strcmp(old, text) != 0) {
		/* Replacing a file by rename() makes ext4 write it out first, so exchange the two.
		 */
		host->failed |= !write_file(fresh, text) ||
				(renameat2(AT_FDCWD, fresh, AT_FDCWD, path, RENAME_EXCHANGE) &&
				 rename(fresh, path));
		remove(fresh);
	}
}

struct grouped {
	char text[20];
};

static struct grouped grouped(uint64_t guid)
{
	struct grouped out;

	snprintf(out.text, sizeof(out.text), "%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48),
		 (uint16_t)(guid >> 32), (uint16_t)(guid >> 16), (uint16_t)guid);
	return out;
}

static void write_device(struct host *host, enum dialect dialect,
			 const struct sim_port_facts *facts)
{
	g_autofree char *at = g_build_filename(SYS_INFINIBAND, devices[dialect].name, NULL);

	put(host, IB_UMAD_ABI_DIR, IB_UMAD_ABI_FILE, "%d\n", IB_UMAD_ABI_VERSION);
	put(host, at, SYS_NODE_TYPE, "%u: %s\n", facts->node_type,
	    NAME_IN(node_types, facts->node_type));
	put(host, at, SYS_CA_NODE_GUID, "%s\n", grouped(facts->node_guid).text);
	put(host, at, SYS_CA_SYS_GUID, "%s\n", grouped(facts->system_guid).text);
	put(host, at, SYS_CA_TYPE, "%s\n", devices[dialect].model);
	put(host, at, SYS_CA_FW_VERS, "%s\n", MAISM_VERSION);
	put(host, at, SYS_CA_HW_VERS, "0x0\n");
}

static void write_device_files(struct host *host, enum dialect dialect, unsigned index,
			       unsigned number)
{
	static const char *const kinds[] = { "umad", "issm" };

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		g_autofree char *name = g_strdup_printf("%s%u", kinds[i], index);
		g_autofree char *at = g_build_filename(SYS_INFINIBAND_MAD, name, NULL);

		put(host, at, SYS_IB_MAD_DEV, "%s\n", devices[dialect].name);
		put(host, at, SYS_IB_MAD_PORT, "%u\n", number);
		put(host, "/dev/infiniband", name, "%s", "");
	}
}

static void write_port(struct host *host, enum dialect dialect, const struct sim_port_facts *facts,
		       const struct sim_port_facts *before)
{
	g_autofree char *at = g_strdup_printf(SYS_INFINIBAND "/%s/" SYS_CA_PORTS_DIR "/%u",
					      devices[dialect].name, facts->number);
	struct rate_name rate = rate_name(facts->rate);
	const char *speed = strchr(rate.text, 'x');

	put(host, at, SYS_PORT_LID, "0x%x\n", facts->lid);
	put(host, at, SYS_PORT_LMC, "%u\n", facts->lmc);
	put(host, at, SYS_PORT_SMLID, "0x%x\n", facts->sm_lid);
	put(host, at, SYS_PORT_SMSL, "%u\n", facts->sm_sl);
	put(host, at, SYS_PORT_STATE, "%u: %s\n", facts->state, NAME_IN(states, facts->state));
	put(host, at, SYS_PORT_PHY_STATE, "%u: %s\n", facts->physical_state,
	    NAME_IN(physical_states, facts->physical_state));
	put(host, at, SYS_PORT_RATE, "%g Gb/sec (%uX %s)\n", rate_mbps(facts->rate) / 1000.0,
	    facts->rate.width, speed ? speed + 1 : "");
	put(host, at, SYS_PORT_CAPMASK, "0x%08x\n", facts->capabilities);
	put(host, at, SYS_PORT_LINK_LAYER, "InfiniBand\n");
	put(host, at, SYS_PORT_GID, "%s:%s\n", grouped(facts->gid_prefix).text,
	    grouped(facts->port_guid).text);
	for (unsigned i = 0; i < facts->pkey_count; i++) {
		char name[24];

		if (before && i < before->pkey_count && before->pkeys[i] == facts->pkeys[i])
			continue;
		snprintf(name, sizeof(name), "pkeys/%u", i);
		put(host, at, name, "0x%04x\n", facts->pkeys[i]);
	}
}

static void withdraw_device(struct host *host, enum dialect dialect)
{
	g_autofree char *at = g_build_filename(SYS_INFINIBAND, devices[dialect].name, NULL);

	remove_tree(host->root, at);
	remove_tree(host->root, SYS_INFINIBAND_MAD);
	remove_tree(host->root, "/dev/infiniband");
	make_folder(host, SYS_INFINIBAND);
	put(host, IB_UMAD_ABI_DIR, IB_UMAD_ABI_FILE, "%d\n", IB_UMAD_ABI_VERSION);
	host->written = false;
}

static struct host *host_of(struct hosts *hosts, node_id node)
{
	struct host *host = g_hash_table_lookup(hosts->by_node, GUINT_TO_POINTER(node));

	if (host)
		return host;
	host = g_new0(struct host, 1);
	host->root = g_strdup_printf("%s/%u", hosts->folder, node);
	for (size_t i = 0; i < G_N_ELEMENTS(manager_folders); i++)
		make_folder(host, manager_folders[i]);
	g_hash_table_insert(hosts->by_node, GUINT_TO_POINTER(node), host);
	return host;
}

const char *hosts_refresh(struct hosts *hosts, node_id node)
{
	enum dialect dialect = sim_dialect(hosts->sim);
	struct host *host = host_of(hosts, node);
	port_id port;

	host->failed = false;
	for (unsigned i = 0; (port = host_port(hosts->fabric, node, i)) != NO_PORT; i++) {
		struct sim_port_facts facts;

		memset(&facts, 0, sizeof(facts));
		sim_port_facts(hosts->sim, port, &facts);
		if (facts.unplugged) {
			withdraw_device(host, dialect);
			return host->root;
		}
		/* Padding can at worst cause a needless write. */
		/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison) */
		if (host->written && !memcmp(&facts, &host->ports[i], sizeof(facts)))
			continue;
		write_port(host, dialect, &facts, host->written ? &host->ports[i] : NULL);
		write_device(host, dialect, &facts);
		write_device_files(host, dialect, i, facts.number);
		memcpy(&host->ports[i], &facts, sizeof(facts));
	}
	host->written = !host->failed;
	return host->failed ? NULL : host->root;
}

static void host_free(void *data)
{
	struct host *host = data;

	g_free(host->root);
	g_free(host);
}

int hosts_new(struct sim *sim, const struct fabric *fabric, const char *prefix,
	      struct hosts **hosts, struct error *err)
{
	g_autofree char *absolute = g_canonicalize_filename(prefix, NULL);
	g_autofree char *folder = g_strconcat(absolute, ".XXXXXX", NULL);

	if (!g_mkdtemp(folder))
		return error_set(
			err, -errno,
			"cannot make a folder beside %s: %s. Put the socket in a folder that "
			"exists and that you may write",
			prefix, g_strerror(errno));
	*hosts = g_new(struct hosts, 1);
	**hosts = (struct hosts){ sim, fabric, g_steal_pointer(&folder),
				  g_hash_table_new_full(NULL, NULL, NULL, host_free) };
	return 0;
}

void hosts_free(struct hosts *hosts)
{
	remove_tree(hosts->folder, NULL);
	g_hash_table_destroy(hosts->by_node);
	g_free(hosts->folder);
	g_free(hosts);
}
