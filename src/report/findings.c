#include "report/findings.h"

#include <string.h>

#include "analysis/phrases.h"
#include "base/text.h"
#include "report/terminal.h"
#include "report/words/words.h"

void sight_findings_write_text(const struct sight_view *view, const struct sight_findings *findings,
                               size_t limit, struct sight_buffer *out)
{
    for (size_t i = 0; i < findings->list.count && i < limit; i++) {
        struct sight_words words;
        out->failed |= !sight_words_init(&words, view, &findings->list.items[i]);
        sight_put_style(view, SIGHT_STYLE_ALERT, out);
        sight_buffer_printf(out, "%zu. ", i + 1);
        sight_put_style(view, SIGHT_STYLE_PLAIN, out);
        sight_put_style(view, SIGHT_STYLE_STRONG, out);
        sight_text_printable(out, sight_buffer_string(&words.message));
        sight_put_style(view, SIGHT_STYLE_PLAIN, out);
        sight_buffer_byte(out, '\n');
        sight_put_lines(&words.evidence, "   ", out);
        sight_buffer_text(out, "   Try: ");
        sight_text_printable(out, sight_buffer_string(&words.suggestion));
        sight_buffer_text(out, "\n\n");
        sight_words_deinit(&words);
    }
    if (findings->list.count > limit)
        sight_buffer_printf(
            out, "And %s, in `rbsight report --top %zu`.\n\n",
            sight_phrase_count(findings->list.count - limit, "more finding", "more findings").text,
            findings->list.count);
}

void sight_lines_write_json(const char *key, const struct sight_buffer *lines, struct sight_json *json)
{
    struct sight_buffer line = { 0 };
    sight_json_array(json, key);
    for (size_t i = 0; i < lines->size; i++) {
        if (lines->bytes[i] != '\n') {
            sight_buffer_byte(&line, lines->bytes[i]);
            continue;
        }
        sight_json_string(json, NULL, sight_buffer_string(&line));
        line.size = 0;
    }
    sight_json_end_array(json);
    json->out->failed |= line.failed;
    sight_buffer_deinit(&line);
}

static void write_finding(const struct sight_view *view, struct sight_finding *finding,
                          struct sight_json *json)
{
    struct sight_words words;
    json->out->failed |= !sight_words_init(&words, view, finding);
    sight_json_object(json, NULL);
    sight_json_string(json, "kind", sight_finding_kind_name(finding->kind));
    sight_json_string(json, "message", sight_buffer_string(&words.message));
    sight_lines_write_json("evidence", &words.evidence, json);
    sight_json_string(json, "suggestion", sight_buffer_string(&words.suggestion));
    sight_words_deinit(&words);
    sight_json_seconds(json, "seconds", finding->saving_ns);
    sight_json_uint(json, "count", finding->count);
    sight_finding_add_keys(view, finding, json);
    if (finding->bytes)
        sight_json_uint(json, "bytes", finding->bytes);
    if (finding->bytes_per_second)
        sight_json_uint(json, "bytes_per_second", finding->bytes_per_second);
    sight_json_string(json, "metric", sight_metric_name(finding->metric));
    sight_json_object(json, "culprit");
    sight_json_string(json, "thread", finding->thread ? view->threads[finding->thread].name : NULL);
    sight_site_write_json(finding->culprit, json);
    sight_json_end_object(json);
    if (finding->victim.function) {
        sight_json_object(json, "victim");
        sight_site_write_json(finding->victim, json);
        sight_json_end_object(json);
    }
    sight_json_end_object(json);
}

void sight_findings_add_json(const struct sight_view *view, const struct sight_findings *findings,
                             const char *key, struct sight_json *json)
{
    sight_json_array(json, key);
    SIGHT_EACH (finding, &findings->list)
        write_finding(view, finding, json);
    sight_json_end_array(json);
}
