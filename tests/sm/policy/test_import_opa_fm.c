#include "sm/policy/import/import.h"
#include "tests/support/suite.h"

struct imported {
	struct import_result result;
	GString *said;
};

static void imported_clear(struct imported *imported)
{
	g_free(imported->result.policy);
	g_free(imported->result.keys);
	g_string_free(imported->said, TRUE);
}

static struct imported import(const struct import_request *request)
{
	FAULTS(faults);
	struct imported imported = { import_run(request, &faults), g_string_new(NULL) };

	for (unsigned i = 0; i < faults_listed(&faults); i++) {
		g_autofree char *text = fault_describe(faults_at(&faults, i));

		g_string_append_printf(imported.said, "%s\n", text);
	}
	return imported;
}

#define IMPORT(request)                                                                            \
	__attribute__((cleanup(imported_clear))) struct imported got = import(request)

static struct imported import_one(enum source_kind kind, const char *text)
{
	struct import_request request = { 0 };

	request.sources[kind] = (struct source){ "f", text };
	return import(&request);
}

#define IMPORT_ONE(kind, text)                                                                     \
	__attribute__((cleanup(imported_clear))) struct imported got = import_one(kind, text)

static struct source sample(GPtrArray *texts, const char *name)
{
	g_autofree char *path = g_build_filename("tests/fuzz/seeds", name, NULL);
	char *text;

	ck_assert(g_file_get_contents(path, &text, NULL, NULL));
	g_ptr_array_add(texts, text);
	return (struct source){ strchr(name, '/') + 1, text };
}

static void assert_holds_all(const char *text, const char *const *parts)
{
	ck_assert_ptr_nonnull(text);
	for (; *parts; parts++)
		ck_assert_msg(strstr(text, *parts), "\"%s\" is missing from: %.3000s", *parts,
			      text);
}

#define ASSERT_HOLDS(text, ...) assert_holds_all(text, (const char *const[]){ __VA_ARGS__, NULL })

START_TEST(virtual_fabrics_become_partitions_and_classes)
{
	g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
	struct import_request request = { .sources[SOURCE_OPA_FM] =
						  sample(texts, "import_opa_fm/opafm.xml") };
	IMPORT(&request);

	ASSERT_HOLDS(
		got.result.policy, "device: hfi1_1\n  port: 1\n  priority: 8\n", "interval: 1m\n",
		"Jobs:\n    pkey: 0x0005\n    full: [all]\n    index0: true\n    ipoib: true\n",
		"full: [switches, Servers]\n    limited: [all]\n    ipoib: true\n",
		"mgid: \"ff15::1\"", "share: 69%", "max_rate: 80G", "priority: true\n      sl: 6\n",
		"class: Scratch\n    partitions: [Jobs]\n",
		"service_ids: [0x5, 0x1060300-0x10603ff]\n");
	ASSERT_HOLDS(got.said->str, "PreemptRank", "\"fm1\" starts too");
	ck_assert_uint_eq(got.result.grave_losses, 0);

	imported_clear(&got);
	request.instance = "fm1";
	got = import(&request);
	ASSERT_HOLDS(got.result.policy, "port_guid: 0x0002c90300000071\n  priority: 2\n",
		     "pm:\n  enabled: false");
	ASSERT_HOLDS(got.said->str, "adaptive routing");
	ck_assert_uint_eq(got.result.grave_losses, 1);
}
END_TEST

#define FM(text) "<Config><Fm>" text "</Fm></Config>"
#define FABRIC(text)                                                                               \
	"<VirtualFabrics><VirtualFabric><Name>v</Name>" text "</VirtualFabric></VirtualFabrics>"
#define MEMBERS(text)                                                                              \
	FM("<DeviceGroups><DeviceGroup><Name>g</Name>" text                                        \
	   "</DeviceGroup></DeviceGroups>" FABRIC("<PKey>2</PKey><Member>g</Member>"))

enum outcome { REFUSED, GRAVE, LISTED };

static const struct {
	enum source_kind kind;
	enum outcome outcome;
	const char *text, *message;
} cases[] = {
	{ SOURCE_OPA_FM, GRAVE, FM("<Sm><SmKey>0x1</SmKey></Sm>"), "--keys-out" },
	{ SOURCE_OPA_FM, GRAVE, FM(FABRIC("")), "has no PKey" },
	{ SOURCE_OPA_FM, GRAVE, FM("<Sm><Lmc>9</Lmc></Sm>"), "Lmc is not carried over" },
	{ SOURCE_OPA_FM, GRAVE, MEMBERS("<Select>TFIs</Select>"), "\"TFIs\" is left out" },
	{ SOURCE_OPA_FM, GRAVE, MEMBERS("<NodeDesc>sw:[1-2]</NodeDesc>"), "cannot name ports" },
	{ SOURCE_OPA_FM, LISTED, MEMBERS("<IncludeGroup>g</IncludeGroup><NodeDesc>a?</NodeDesc>"),
	  "exactly one" },
	{ SOURCE_OPA_FM, LISTED, FM("<Sm><Novelty>1</Novelty></Sm>"),
	  "Sm/Novelty is not carried over" },
	{ SOURCE_OPA_FM, REFUSED, MEMBERS("<IncludeGroup>h</IncludeGroup>"),
	  "no DeviceGroup is named \"h\"" },
	{ SOURCE_OPA_FM, REFUSED, "<!DOCTYPE a [<!ENTITY b 'c'>]><Config/>", "DOCTYPE" },
	{ SOURCE_OPA_FM, REFUSED, "<a><a><a><a><a><a><a><a><a><a><a><a><a><a><a><a><a/>",
	  "nested" },
	{ SOURCE_OPA_FM, REFUSED, "<Config>\n<Fm></Config>", "f:2:7: this XML cannot be read" },
	{ SOURCE_OPA_FM, REFUSED, "<Config/>", "no instance starts" },
	{ SOURCE_OPA_FM, REFUSED, "<html/>", "not an opafm.xml" },
};

START_TEST(nothing_is_dropped_in_silence)
{
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		IMPORT_ONE(cases[i].kind, cases[i].text);
		enum outcome outcome = !got.result.policy      ? REFUSED :
				       got.result.grave_losses ? GRAVE :
								 LISTED;

		ck_assert_msg(outcome == cases[i].outcome &&
				      strstr(got.said->str, cases[i].message),
			      "%s gave %d: %s", cases[i].text, outcome, got.said->str);
	}
}
END_TEST

SUITE("policy import from opa-fm", virtual_fabrics_become_partitions_and_classes,
      nothing_is_dropped_in_silence)
