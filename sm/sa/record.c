#include "sm/sa/record.h"

#include <glib.h>

const struct sa_format *sa_format(enum dialect dialect)
{
	static const struct sa_format *const formats[DIALECT_COUNT] = {
		[DIALECT_INFINIBAND] = &sa_infiniband_format,
		[DIALECT_OMNIPATH] = &sa_omnipath_format,
	};

	return formats[dialect];
}

const struct sa_layout *sa_layout(enum dialect format, enum sa_record record)
{
	const struct sa_layout *layout = &sa_format(format)->layouts[record];

	return layout->fields ? layout : NULL;
}

const struct sa_field *sa_field(const struct sa_layout *layout, const char *name)
{
	for (const struct sa_field *field = layout->fields; field->name; field++)
		if (*field->name == *name && strcmp(field->name, name) == 0)
			return field;
	return NULL;
}

uint64_t sa_field_mask(const struct sa_field *field)
{
	if (!field || field->component == SA_NO_COMPONENT)
		return 0;
	if (field->flags & SA_EACH)
		return (SA_BIT(field->count) - 1) << field->component;
	return SA_BIT(field->component) |
	       (field->flags & SA_SELECTED ? SA_BIT(field->component - 1) : 0);
}

uint64_t sa_get(const struct sa_layout *layout, const uint8_t *record, const char *name)
{
	const struct sa_field *field = sa_field(layout, name);

	return field ? field_get(record, sa_element(field, 0)) : 0;
}

void sa_put(const struct sa_layout *layout, uint8_t *record, const char *name, uint64_t value)
{
	const struct sa_field *field = sa_field(layout, name);

	if (field)
		field_put(record, sa_element(field, 0), value);
}

uint8_t *sa_bytes(const struct sa_layout *layout, const uint8_t *record, const char *name)
{
	return (uint8_t *)record + sa_field(layout, name)->offset / 8;
}

void sa_put_text(const struct sa_layout *layout, uint8_t *record, const char *name,
		 const char *text)
{
	g_strlcpy((char *)sa_bytes(layout, record, name), text, sa_field(layout, name)->bits / 8);
}

void sa_translate(const struct sa_layout *from, const uint8_t *source, const struct sa_layout *to,
		  uint8_t *target)
{
	for (const struct sa_field *field = to->fields; field->name; field++) {
		const struct sa_field *origin = sa_field(from, field->name);

		if (!origin || origin->kind != field->kind || origin->count != field->count)
			continue;
		if (field->bits > 64 || field->count) {
			memcpy(target + field->offset / 8, source + origin->offset / 8,
			       MIN(field->bits, origin->bits) * (field->count ?: 1U) / 8);
			continue;
		}
		field_put(target, sa_element(field, 0), field_get(source, sa_element(origin, 0)));
		if (field->flags & origin->flags & SA_SELECTED)
			field_put(target, sa_selector(sa_element(field, 0)),
				  field_get(source, sa_selector(sa_element(origin, 0))));
	}
}

void sa_blank(const struct sa_layout *layout, uint8_t *record, unsigned flags)
{
	for (const struct sa_field *field = layout->fields; field->name; field++) {
		if (!(field->flags & flags))
			continue;
		if (field->bits > 64)
			memset(record + field->offset / 8, 0, field->bits / 8);
		else
			field_put(record, sa_element(field, 0), 0);
	}
}

unsigned sa_size_needed(const struct sa_layout *layout, uint64_t components)
{
	unsigned end = 0;

	for (const struct sa_field *field = layout->fields; field->name; field++)
		if (components & sa_field_mask(field))
			end = MAX(end, field->offset + field->bits * (field->count ?: 1U));
	return (end + 7) / 8;
}
