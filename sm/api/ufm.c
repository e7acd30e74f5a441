/* The P_Key calls of NVIDIA's UFM, as ib-kubernetes, its Slurm prolog and OpenStack make them. */
#include <errno.h>
#include <glib.h>

#include "ib/base/text.h"
#include "sm/api/routes.h"
#include "sm/core/json.h"

#define PKEYS "/ufmRest/resources/pkeys"
#define GIVING "pkey:s index0:b ip_over_ib:b membership:s"

enum { GUID_TEXT_MIN = 16 };

static void rename_key(json_t *arguments, const char *from, const char *to)
{
	json_t *value = json_object_get(arguments, from);

	if (value)
		json_object_set(arguments, to, value);
	json_object_del(arguments, from);
}

/* There a P_Key is in hex, with or without 0x. */
static int take_pkey(json_t *arguments, struct error *err)
{
	const char *text = json_text_at(arguments, "pkey");
	guint64 pkey;

	text += g_ascii_strncasecmp(text, "0x", 2) == 0 ? 2 : 0;
	if (!g_ascii_string_to_unsigned(text, 16, 1, UINT16_MAX, &pkey, NULL))
		return error_set(err, -EINVAL, "pkey must be in hex, from 0x0001 to 0x7ffe");
	json_object_del(arguments, "pkey");
	return json_object_set_new(arguments, "partition", json_sprintf("0x%04x", (unsigned)pkey));
}

static int add_member(json_t *arguments, const char *membership, json_t *member, struct error *err)
{
	bool limited = g_ascii_strcasecmp(membership, "limited") == 0;

	json_array_append_new(json_object_get(arguments, limited ? "limited" : "members"), member);
	return limited || g_ascii_strcasecmp(membership, "full") == 0 ?
		       0 :
		       error_set(err, -EINVAL, "a membership is full or limited");
}

/* In a path, commas separate them. */
static int add_guids(json_t *arguments, const char *membership, const char *text, struct error *err)
{
	g_auto(GStrv) each = g_strsplit(*text ? text : " ", ",", 0);
	uint64_t guid;

	for (char **one = each; *one; one++) {
		if (strlen(*one) < GUID_TEXT_MIN || !text_parse_guid(*one, &guid) || !guid)
			return error_set(err, -EINVAL,
					 "\"%.40s\" is no GUID; give a port's, as 16 hex digits",
					 *one);
		if (add_member(arguments, membership, json_guid(guid), err))
			return -EINVAL;
	}
	return 0;
}

static int take_members(json_t *arguments, struct error *err)
{
	const json_t *guids = json_object_get(arguments, "guids"), *guid;
	const json_t *memberships = json_object_get(arguments, "memberships");
	json_t *hosts = json_object_get(arguments, "hosts_names"), *host;
	const char *membership =
		json_string_value(json_object_get(arguments, "membership")) ?: "full";
	size_t i;

	if (!guids && !hosts)
		return error_set(err, -EINVAL, "give guids or hosts_names");
	if (memberships && json_array_size(memberships) != json_array_size(guids))
		return error_set(err, -EINVAL, "memberships must have one entry for each GUID");
	json_object_update_new(arguments, json_pack("{s[] s[]}", "members", "limited"));
	json_array_foreach(guids, i, guid)
		if (add_guids(arguments,
			      json_string_value(json_array_get(memberships, i)) ?: membership,
			      json_string_value(guid), err))
			return -EINVAL;
	json_array_foreach(hosts, i, host)
		if (add_member(arguments, membership, json_incref(host), err))
			return -EINVAL;
	return take_pkey(arguments, err);
}

/* No call need create the partition first. */
static int give_members(json_t *arguments, struct error *err)
{
	rename_key(arguments, "ip_over_ib", "ipoib");
	json_object_set_new(arguments, "transient", json_true());
	return take_members(arguments, err);
}

static double number_of(const json_t *value)
{
	return json_is_string(value) ? g_ascii_strtod(json_string_value(value), NULL) :
				       json_number_value(value);
}

/* Its MTU is in KiB, and its rate in Gb/s. */
static int create(json_t *arguments, struct error *err)
{
	const json_t *mtu = json_object_get(arguments, "mtu_limit");
	const json_t *rate = json_object_get(arguments, "rate_limit");

	if (number_of(json_object_get(arguments, "service_level")) != 0)
		return error_set(
			err, -EINVAL,
			"service_level must be 0; give the P_Key a class under qos.rules in "
			"the policy instead");
	if (mtu)
		json_object_set_new(arguments, "mtu", json_sprintf("%g", number_of(mtu) * 1024));
	if (rate)
		json_object_set_new(arguments, "rate", json_sprintf("%gG", number_of(rate)));
	rename_key(arguments, "ip_over_ib", "ipoib");
	return take_pkey(arguments, err);
}

static int want_members(json_t *arguments, struct error *err G_GNUC_UNUSED)
{
	return json_object_set_new(
		arguments, "members",
		json_boolean(json_is_true(json_object_get(arguments, "guids_data"))));
}

static void add_guid(json_t *guids, const char *guid, const json_t *member)
{
	if (!json_object_get(guids, guid))
		json_object_set_new(guids, guid,
				    json_pack("{ss sO sO}", "guid", guid + strlen("0x"),
					      "membership", json_object_get(member, "membership"),
					      "index0", json_object_get(member, "index0")));
}

/* GUIDs that are absent are listed too: ib-kubernetes gives out again any that it does not see. */
static json_t *list_guids(const json_t *members)
{
	json_auto_t *guids = json_object();
	json_t *list = json_array(), *member, *each;
	const char *key;
	size_t i, j;

	json_array_foreach(members, i, member)
		if (strcmp(json_text_at(member, "kind"), "guid") == 0)
			add_guid(guids, json_text_at(member, "name"), member);
	json_array_foreach(members, i, member)
		json_array_foreach(json_object_get(member, "ports"), j, each)
			add_guid(guids, json_string_value(each), member);
	json_object_foreach(guids, key, each)
		json_array_append(list, each);
	return list;
}

static json_t *present_one(json_t *partition, const json_t *arguments)
{
	return json_pack("{sO sO so*}", "partition", json_object_get(partition, "name"),
			 "ip_over_ib", json_object_get(partition, "ipoib"), "guids",
			 json_is_true(json_object_get(arguments, "guids_data")) ?
				 list_guids(json_object_get(partition, "members")) :
				 NULL);
}

/* The policy's partitions are left out, since a client takes what it sees for its own. */
static json_t *present_all(json_t *partitions, const json_t *arguments)
{
	bool detailed = json_is_true(json_object_get(arguments, "guids_data"));
	json_t *all = detailed ? json_object() : json_array(), *each;
	size_t i;

	json_array_foreach(partitions, i, each) {
		g_autofree char *key = g_strdup_printf(
			"0x%x", (unsigned)g_ascii_strtoull(json_text_at(each, "pkey"), NULL, 16));

		if (strcmp(json_text_at(each, "source"), "tenant") != 0)
			continue;
		if (detailed)
			json_object_set_new(all, key, present_one(each, arguments));
		else
			json_array_append_new(all, json_string(key));
	}
	return all;
}

static json_t *present_version(json_t *result G_GNUC_UNUSED, const json_t *arguments G_GNUC_UNUSED)
{
	return json_pack("{ss}", "ufm_release_version", "maism-" MAISM_VERSION);
}

const struct api_route ufm_routes[] = {
	{ "GET", "/ufmRest/app/ufm_version", .present = present_version },
	{ "GET", PKEYS, "partitions", "guids_data:b", NULL, want_members, present_all },
	{ "POST", PKEYS, "partition", GIVING " guids:l memberships:l", "add",
	  .translate = give_members },
	{ "PUT", PKEYS, "partition", GIVING " guids:l memberships:l", "set",
	  .translate = give_members },
	{ "POST", PKEYS "/add", "partition",
	  "pkey:s ip_over_ib:b mtu_limit:n rate_limit:n service_level:n", "create",
	  .translate = create },
	{ "POST", PKEYS "/hosts", "partition", GIVING " hosts_names:l", "add",
	  .translate = give_members },
	{ "GET", PKEYS "/{pkey}", "partitions", "pkey:s guids_data:b", NULL, take_pkey,
	  present_one },
	{ "DELETE", PKEYS "/{pkey}", "partition", "pkey:s", "delete", .translate = take_pkey },
	{ "DELETE", PKEYS "/{pkey}/guids/{guids}", "partition", "pkey:s guids:l", "remove",
	  .translate = take_members },
	{ "DELETE", PKEYS "/{pkey}/hosts/{hosts_names}", "partition", "pkey:s hosts_names:l",
	  "remove", .translate = take_members },
	{ "POST", "/ufmRest/actions/remove_guids_from_pkey", "partition", "pkey:s guids:l",
	  "remove", .translate = take_members },
	{ 0 },
};
