/* OpenSM's guid2lid and guid2mkey: a port GUID and then numbers, on each line. */
#include "sm/policy/import/opensm.h"

static bool parse_record(const char *line, unsigned count, uint64_t *guid, uint64_t *numbers)
{
	g_auto(GStrv) words = g_strsplit_set(line, " \t", 0);
	unsigned found = 0;

	for (char **word = words + 1; *word; word++)
		if (**word && (found == count || !value_parse_number(*word, &numbers[found++])))
			return false;
	return found == count && type_guid.parse(words[0], guid);
}

void import_opensm_guid2lid(struct draft *draft, const char *text)
{
	g_autofree unsigned *line_of_lid = g_malloc0_n(LID_UNICAST_MAX + 1, sizeof(*line_of_lid));
	uint64_t guid, lids[2];

	for (struct lines lines = { .rest = text }; lines_next(&lines);) {
		if (!parse_record(lines.line, 2, &guid, lids) || !lids[0] || lids[0] > lids[1] ||
		    lids[1] > LID_UNICAST_MAX) {
			faults_error(
				draft->faults, lines.place,
				"a line of guid2lid holds a port GUID, and its first and last LID");
		} else if (line_of_lid[lids[0]]) {
			draft_lose(draft, lines.place, false,
				   "this LID is not pinned, since line %u has it too",
				   line_of_lid[lids[0]]);
		} else {
			line_of_lid[lids[0]] = lines.place.line;
			json_object_set_new(draft_object(draft->policy, "subnet.pinned_lids"),
					    value_format(&type_guid, guid).text,
					    json_integer(lids[0]));
		}
	}
}

void import_opensm_guid2mkey(struct draft *draft, const char *text)
{
	json_t *common = json_object_get(draft->secrets, "m_key");
	uint64_t guid, key;

	for (struct lines lines = { .rest = text }; lines_next(&lines);) {
		if (!parse_record(lines.line, 1, &guid, &key)) {
			faults_error(draft->faults, lines.place,
				     "a line of guid2mkey holds a port GUID and its key");
			continue;
		}
		json_auto_t *shown = value_show_number(&type_key, key);

		if (key && !json_equal(shown, common))
			json_object_set(draft_object(draft->secrets, "port_m_keys"),
					value_format(&type_guid, guid).text, shown);
	}
}
