#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "ib/base/text.h"
#include "ib/name_map.h"
#include "ib/topology/cabling_plan.h"
#include "sm/policy/arena.h"
#include "sm/policy/file/load.h"
#include "sm/policy/file/reader.h"
#include "sm/policy/file/validate.h"

enum { PLAN_BYTES_MAX = 32 << 20 };

static void policy_destroy(void *object)
{
	struct policy *policy = object;

	shared_release(policy->arena);
	shared_release(policy->names);
	shared_release(policy->topology.plan);
	shared_release(policy->limit);
	g_free(policy);
}

static struct policy *policy_new(void)
{
	struct policy *policy = g_new0(struct policy, 1);

	shared_init(policy, policy_destroy);
	policy->arena = arena_new();
	reader_set_defaults(&policy_section, policy, policy->arena);
	reader_set_defaults(&secrets_section, &policy->secrets, policy->arena);
	return policy;
}

struct policy *policy_default(void)
{
	struct policy *policy = policy_new();
	FAULTS(faults);

	policy->path = "the default policy";
	validate_policy(policy, NULL, &faults);
	return policy;
}

struct policy *policy_copy(const struct policy *policy)
{
	struct policy *copy = g_new(struct policy, 1);
	size_t start = offsetof(struct policy, arena);

	/* Other threads may be changing the original's count of references. */
	memcpy((char *)copy + start, (const char *)policy + start, sizeof(*copy) - start);
	shared_init(copy, policy_destroy);
	shared_hold(copy->arena);
	shared_hold(copy->names);
	shared_hold(copy->topology.plan);
	shared_hold(copy->limit);
	return copy;
}

static const char *beside_policy(struct policy *policy, const char *name)
{
	if (!name || g_path_is_absolute(name))
		return name;
	g_autofree char *folder = g_path_get_dirname(policy->path);
	g_autofree char *path = g_build_filename(folder, name, NULL);

	return arena_string(policy->arena, path);
}

static int by_guid(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static void read_secrets(struct policy *policy, const char *text, struct faults *faults)
{
	struct arena *scratch = arena_new();
	struct policy_secrets *secrets = &policy->secrets;
	unsigned errors_before = faults->errors;

	faults->file = policy->keys.file;

	const struct item *root = document_read(text, scratch, faults);

	if (root)
		reader_read(&(struct reader){ policy->arena, faults, .secret = true },
			    &secrets_section, root, secrets);
	if (faults->errors > errors_before)
		faults_explain_blanks(faults, text);
	if (secrets->port_m_keys.count)
		qsort((void *)secrets->port_m_keys.at, secrets->port_m_keys.count,
		      sizeof(struct port_m_key), by_guid);
	shared_release(scratch);
}

static char *read_private_file(const char *path, struct place place, struct faults *faults)
{
	g_autofree char *text = document_read_file(path, place, faults);
	struct stat status;

	if (!text || stat(path, &status) || !(status.st_mode & (S_IROTH | S_IWOTH)))
		return g_steal_pointer(&text);
	faults_error(faults, place,
		     "%s is open to every user; run `chmod o-rw` on it, and let the daemon's group "
		     "read it",
		     path);
	return NULL;
}

static void read_keys_file(struct policy *policy, struct place place, struct faults *faults)
{
	g_autofree char *text = read_private_file(policy->keys.file, place, faults);

	if (text)
		read_secrets(policy, text, faults);
}

/* NULL if a server can use them. */
static const char *certificate_fault(char *chain, char *key)
{
	gnutls_certificate_credentials_t credentials = NULL;
	int status = gnutls_certificate_allocate_credentials(&credentials);

	if (!status) {
		status = gnutls_certificate_set_x509_key_mem(
			credentials, &(gnutls_datum_t){ (uint8_t *)chain, strlen(chain) },
			&(gnutls_datum_t){ (uint8_t *)key, strlen(key) }, GNUTLS_X509_FMT_PEM);
		gnutls_certificate_free_credentials(credentials);
	}
	return status < 0 ? gnutls_strerror(status) : NULL;
}

static void read_certificate(struct policy *policy, const struct item *root, struct faults *faults)
{
	struct policy_api *api = &policy->api;
	g_autofree char *chain = document_read_file(api->certificate,
						    item_place(root, "api", "certificate"), faults);
	g_autofree char *key =
		read_private_file(api->private_key, item_place(root, "api", "private_key"), faults);

	if (!chain || !key)
		return;
	const char *fault = certificate_fault(chain, key);

	if (fault)
		faults_error(faults, item_place(root, "api", "certificate"),
			     "%s and %s are no certificate and its key, in PEM and with no "
			     "passphrase: %s",
			     api->certificate, api->private_key, fault);
	policy->secrets.certificate = arena_string(policy->arena, chain);
	policy->secrets.private_key = arena_string(policy->arena, key);
}

static void read_name_map(struct policy *policy, struct place place, struct faults *faults)
{
	const struct name_map_warning *odd;
	const char *file = faults->file;
	struct error err;

	policy->names = name_map_load(policy->manager.node_name_map, &err);
	if (!policy->names) {
		faults_error(faults, place, "the node names cannot be read: %s", err.text);
		return;
	}
	faults->file = policy->manager.node_name_map;
	for (unsigned i = 0; (odd = name_map_warning(policy->names, i)); i++)
		faults_warn(faults, (struct place){ .line = odd->line }, "%s", odd->text);
	faults->file = file;
}

int policy_set_plan(struct policy *policy, const char *name, const char *text, struct error *err)
{
	struct cabling_plan *plan;
	int status = cabling_plan_parse(name, text, DIALECT_INFINIBAND, &plan, err);

	if (status)
		return status;
	shared_release(policy->topology.plan);
	policy->topology.plan = plan;
	policy->topology.text = arena_string(policy->arena, text);
	return 0;
}

static void read_plan(struct policy *policy, const struct item *root, bool is_lenient,
		      struct faults *faults)
{
	struct policy_topology *topology = &policy->topology;
	g_autofree char *text = NULL;
	struct error err;

	if (!topology->file) {
		if (topology->enforce.count)
			faults_error(faults, item_place(root, "topology", "enforce"),
				     "there is no plan to enforce; name it in topology.file");
		return;
	}
	if (text_read_file(topology->file, PLAN_BYTES_MAX, &text, NULL, &err) == 0 &&
	    policy_set_plan(policy, topology->file, text, &err) == 0)
		return;
	topology->fault = arena_string(policy->arena, err.text);
	if (!is_lenient)
		faults_error(faults, item_place(root, "topology", "file"),
			     "the plan cannot be used: %s", err.text);
}

static void read_policy(struct policy *policy, const struct item *root, const char *keys,
			bool is_lenient, struct faults *faults)
{
	reader_read(&(struct reader){ policy->arena, faults, .secret = false }, &policy_section,
		    root, policy);
	validate_policy(policy, root, faults);
	policy->manager.node_name_map = beside_policy(policy, policy->manager.node_name_map);
	policy->keys.file = beside_policy(policy, policy->keys.file);
	policy->api.certificate = beside_policy(policy, policy->api.certificate);
	policy->api.private_key = beside_policy(policy, policy->api.private_key);
	policy->topology.file = beside_policy(policy, policy->topology.file);
	if (!keys)
		read_plan(policy, root, is_lenient, faults);
	if (!keys && policy->api.certificate && policy->api.private_key)
		read_certificate(policy, root, faults);
	if (!keys && policy->manager.node_name_map)
		read_name_map(policy, item_place(root, "manager", "node_name_map"), faults);
	if (keys && *keys)
		read_secrets(policy, keys, faults);
	else if (!keys && policy->keys.file)
		read_keys_file(policy, item_place(root, "keys", "file"), faults);
	faults->file = policy->path;
	if (!keys && policy->api.listen && !policy->secrets.api_users.count)
		faults_warn(faults, item_place(root, "api", "listen"),
			    "the API will refuse every call; add api_users to the keys file");
}

static struct policy *read_text(const char *text, const char *path, const char *keys,
				bool is_lenient, struct faults *faults)
{
	struct policy *policy = policy_new();
	struct arena *scratch = arena_new();
	unsigned errors_before = faults->errors;

	policy->path = arena_string(policy->arena, path);
	policy->from_file = true;
	faults->file = path;

	const struct item *root = document_read(text, scratch, faults);

	if (root)
		read_policy(policy, root, keys, is_lenient, faults);
	faults->file = path;
	shared_release(scratch);
	if (faults->errors == errors_before)
		return policy;
	faults_explain_blanks(faults, text);
	shared_release(policy);
	return NULL;
}

struct policy *policy_read_text(const char *text, const char *path, const char *keys,
				struct faults *faults)
{
	return read_text(text, path, keys, false, faults);
}

static struct policy *read_file(const char *path, bool is_lenient, struct faults *faults)
{
	faults->file = NULL;

	g_autofree char *text = document_read_file(path, (struct place){ 0 }, faults);

	return text ? read_text(text, path, NULL, is_lenient, faults) : NULL;
}

struct policy *policy_read_file(const char *path, struct faults *faults)
{
	return read_file(path, false, faults);
}

struct policy *policy_parse(const char *text, const char *path, struct error *err)
{
	FAULTS(faults);
	struct policy *policy = policy_read_text(text, path, NULL, &faults);

	faults_summarize(&faults, err);
	return policy;
}

static struct policy *load(const char *path, bool is_lenient, struct error *err)
{
	FAULTS(faults);
	struct policy *policy = read_file(path, is_lenient, &faults);

	faults_summarize(&faults, err);
	return policy;
}

struct policy *policy_load(const char *path, struct error *err)
{
	return load(path, false, err);
}

struct policy *policy_load_leniently(const char *path, struct error *err)
{
	return load(path, true, err);
}

void policy_name_nodes(const struct policy *policy, struct fabric *fabric)
{
	for (struct node *node = fabric->nodes; node < fabric->nodes + fabric->node_count; node++) {
		const char *name = name_map_find(policy->names, node->guid);

		if (name)
			g_strlcpy(node->description, name, sizeof(node->description));
	}
}

bool policy_allows_manager(const struct policy *policy, uint64_t port_guid)
{
	for (unsigned i = 0; i < policy->manager.allowed.count; i++)
		if (policy->manager.allowed.at[i] == port_guid)
			return true;
	return !policy->manager.allowed.count;
}

uint64_t policy_sm_key(const struct policy *policy, enum dialect dialect)
{
	static const uint64_t defaults[DIALECT_COUNT] = {
		[DIALECT_INFINIBAND] = 1, [DIALECT_OMNIPATH] = 0
	};

	return policy->secrets.sm_key_given ? policy->secrets.sm_key : defaults[dialect];
}

static const struct port_m_key *own_key(const struct policy_secrets *secrets, uint64_t port_guid)
{
	if (!secrets->port_m_keys.count)
		return NULL;
	return bsearch(&port_guid, secrets->port_m_keys.at, secrets->port_m_keys.count,
		       sizeof(struct port_m_key), by_guid);
}

uint64_t policy_m_key(const struct policy *policy, uint64_t port_guid)
{
	const struct port_m_key *own = own_key(&policy->secrets, port_guid);

	return policy->secrets.m_key || !own ? policy->secrets.m_key : own->m_key;
}

bool policy_m_key_guess(const struct policy *policy, uint64_t port_guid, unsigned attempt,
			uint64_t *m_key)
{
	const struct policy_secrets *secrets = &policy->secrets;
	const struct port_m_key *own = own_key(secrets, port_guid);

	*m_key = policy_m_key(policy, port_guid);
	if (!attempt)
		return true;

	g_autoptr(GHashTable) offered = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GPtrArray) keys = g_ptr_array_new();

	g_hash_table_add(offered, m_key);
	if (own)
		g_ptr_array_add(keys, (void *)&own->m_key);
	for (unsigned i = 0; i < secrets->previous_m_keys.count; i++)
		g_ptr_array_add(keys, (void *)&secrets->previous_m_keys.at[i]);
	for (unsigned i = 0; !port_guid && i < secrets->port_m_keys.count; i++)
		g_ptr_array_add(keys, (void *)&secrets->port_m_keys.at[i].m_key);
	for (unsigned i = 0; i < keys->len; i++) {
		if (g_hash_table_add(offered, keys->pdata[i]) && !--attempt) {
			*m_key = *(const uint64_t *)keys->pdata[i];
			return true;
		}
	}
	return false;
}
