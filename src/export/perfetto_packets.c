#include "export/perfetto_packets.h"

#include <string.h>

#include "base/protobuf.h"

// From perfetto_trace.proto.
enum {
    TRACE_PACKET = 1,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT = 11,
    PACKET_INTERNED = 12,
    PACKET_FLAGS = 13,
    PACKET_TRACK = 60,
    PACKET_SAMPLE = 66,
    FLAG_STATE_CLEARED = 1,
    FLAG_NEEDS_STATE = 2,

    TRACK_ID = 1,
    TRACK_NAME = 2,
    TRACK_PROCESS = 3,
    TRACK_THREAD = 4,
    TRACK_PARENT = 5,
    TRACK_COUNTER = 8,
    TASK_PID = 1,
    THREAD_TID = 2,
    THREAD_NAME = 5,
    PROCESS_NAME = 6,
    COUNTER_UNIT = 3,
    UNIT_COUNT = 2,
    UNIT_BYTES = 3,

    EVENT_ANNOTATION = 4,
    EVENT_TYPE = 9,
    EVENT_NAME = 10,
    EVENT_TRACK = 11,
    EVENT_VALUE = 30,
    EVENT_FLOW = 47,
    EVENT_FLOW_END = 48,
    EVENT_STACK = 56,
    ANNOTATION_NUMBER = 3,
    ANNOTATION_TEXT = 6,
    ANNOTATION_KEY = 10,

    SAMPLE_CPU = 1,
    SAMPLE_PID = 2,
    SAMPLE_TID = 3,
    SAMPLE_STACK = 4,
    SAMPLE_MODE = 5,
    MODE_KERNEL = 1,
    MODE_USER = 2,

    INTERNED_EVENT_NAME = 2,
    INTERNED_FUNCTION_NAME = 5,
    INTERNED_FRAME = 6,
    INTERNED_STACK = 7,
    INTERNED_MAPPING_PATH = 17,
    INTERNED_SOURCE_PATH = 18,
    INTERNED_MAPPING = 19,
    ENTRY_ID = 1,
    ENTRY_TEXT = 2,
    STACK_FRAME = 2,
    FRAME_NAME = 2,
    FRAME_MAPPING = 3,
    FRAME_ADDRESS = 4,
    FRAME_FILE = 5,
    FRAME_LINE = 6,
    MAPPING_PATH = 7,
};

enum {
    RUBY_MAPPING = 1,       // libraries follow it
    ENTRIES_A_PACKET = 256, // readers hold a packet in one piece
};

bool sight_trace_init(struct sight_trace *trace, const struct sight_code_index *code)
{
    const struct sight_catalog *catalog = code->catalog;
    *trace = (struct sight_trace){ .code = code, .catalog = catalog };
    for (sight_id id = 1; id <= catalog->functions.last; id++)
        trace->has_kernel_frames |= sight_function_at(catalog, id).kind == SIGHT_FRAME_KERNEL;
    return sight_catalog_init(&trace->names) && sight_numbering_init(&trace->stacks, &catalog->stacks) &&
           sight_numbering_init(&trace->frames, &catalog->frames) &&
           sight_numbering_init(&trace->function_names, &catalog->strings) &&
           sight_numbering_init(&trace->files, &catalog->strings) &&
           sight_numbering_init(&trace->libraries, &catalog->strings);
}

void sight_trace_deinit(struct sight_trace *trace)
{
    sight_buffer_deinit(&trace->body);
    sight_catalog_deinit(&trace->names);
    sight_numbering_deinit(&trace->stacks);
    sight_numbering_deinit(&trace->frames);
    sight_numbering_deinit(&trace->function_names);
    sight_numbering_deinit(&trace->files);
    sight_numbering_deinit(&trace->libraries);
    SIGHT_FREE(&trace->path.stacks);
}

static size_t begin_packet(struct sight_buffer *out, uint32_t flags)
{
    size_t packet = sight_protobuf_begin(out, TRACE_PACKET);
    sight_protobuf_uint(out, PACKET_SEQUENCE, 1);
    sight_protobuf_uint(out, PACKET_FLAGS, flags);
    return packet;
}

static void open_track(struct sight_trace *trace, uint64_t parent)
{
    trace->open_packet = begin_packet(&trace->body, 0);
    trace->open_event = sight_protobuf_begin(&trace->body, PACKET_TRACK);
    sight_protobuf_uint(&trace->body, TRACK_ID, ++trace->last_track);
    sight_protobuf_uint(&trace->body, TRACK_PARENT, parent);
}

void sight_trace_close(struct sight_trace *trace)
{
    sight_protobuf_end(&trace->body, trace->open_event);
    sight_protobuf_end(&trace->body, trace->open_packet);
}

uint64_t sight_trace_process(struct sight_trace *trace, uint32_t pid, const char *name)
{
    open_track(trace, 0);
    size_t process = sight_protobuf_begin(&trace->body, TRACK_PROCESS);
    sight_protobuf_uint(&trace->body, TASK_PID, pid);
    sight_protobuf_string(&trace->body, PROCESS_NAME, name);
    sight_protobuf_end(&trace->body, process);
    sight_trace_close(trace);
    return trace->last_track;
}

uint64_t sight_trace_thread(struct sight_trace *trace, uint32_t pid, uint32_t tid, const char *name)
{
    open_track(trace, 0);
    size_t thread = sight_protobuf_begin(&trace->body, TRACK_THREAD);
    sight_protobuf_uint(&trace->body, TASK_PID, pid);
    sight_protobuf_uint(&trace->body, THREAD_TID, tid);
    sight_protobuf_string(&trace->body, THREAD_NAME, name);
    sight_protobuf_end(&trace->body, thread);
    sight_trace_close(trace);
    return trace->last_track;
}

uint64_t sight_trace_track(struct sight_trace *trace, uint64_t parent, const char *name)
{
    open_track(trace, parent);
    sight_protobuf_string(&trace->body, TRACK_NAME, name);
    sight_trace_close(trace);
    return trace->last_track;
}

uint64_t sight_trace_counter_track(struct sight_trace *trace, uint64_t parent, const char *name)
{
    open_track(trace, parent);
    sight_protobuf_string(&trace->body, TRACK_NAME, name);
    size_t counter = sight_protobuf_begin(&trace->body, TRACK_COUNTER);
    sight_protobuf_uint(&trace->body, COUNTER_UNIT, strstr(name, "_bytes") ? UNIT_BYTES : UNIT_COUNT);
    sight_protobuf_end(&trace->body, counter);
    sight_trace_close(trace);
    return trace->last_track;
}

static void open_timed(struct sight_trace *trace, uint32_t field, uint64_t time_ns)
{
    trace->open_packet = begin_packet(&trace->body, FLAG_NEEDS_STATE);
    sight_protobuf_present_uint(&trace->body, PACKET_TIMESTAMP, time_ns);
    trace->open_event = sight_protobuf_begin(&trace->body, field);
}

void sight_trace_open(struct sight_trace *trace, enum sight_trace_type type, uint64_t track, uint64_t time_ns,
                      const char *name)
{
    open_timed(trace, PACKET_EVENT, time_ns);
    sight_protobuf_uint(&trace->body, EVENT_TYPE, type);
    sight_protobuf_uint(&trace->body, EVENT_TRACK, track);
    sight_protobuf_uint(&trace->body, EVENT_NAME, sight_intern_string(&trace->names, name));
}

void sight_trace_text(struct sight_trace *trace, const char *key, const char *text)
{
    size_t annotation = sight_protobuf_begin(&trace->body, EVENT_ANNOTATION);
    sight_protobuf_string(&trace->body, ANNOTATION_KEY, key);
    sight_protobuf_string(&trace->body, ANNOTATION_TEXT, text);
    sight_protobuf_end(&trace->body, annotation);
}

void sight_trace_number(struct sight_trace *trace, const char *key, uint64_t number)
{
    size_t annotation = sight_protobuf_begin(&trace->body, EVENT_ANNOTATION);
    sight_protobuf_string(&trace->body, ANNOTATION_KEY, key);
    sight_protobuf_present_uint(&trace->body, ANNOTATION_NUMBER, number);
    sight_protobuf_end(&trace->body, annotation);
}

void sight_trace_labels(struct sight_trace *trace, sight_id labels)
{
    for (; labels; labels = sight_label_at(trace->catalog, labels).parent) {
        struct sight_label label = sight_label_at(trace->catalog, labels);
        sight_trace_text(trace, sight_string(trace->catalog, label.key),
                         sight_string(trace->catalog, label.value));
    }
}

void sight_trace_stack(struct sight_trace *trace, sight_id stack)
{
    sight_protobuf_uint(&trace->body, EVENT_STACK, sight_number(&trace->stacks, stack));
}

void sight_trace_flow(struct sight_trace *trace, uint64_t flow, bool ends_here)
{
    sight_protobuf_fixed64(&trace->body, ends_here ? EVENT_FLOW_END : EVENT_FLOW, flow);
}

void sight_trace_value(struct sight_trace *trace, uint64_t value)
{
    sight_protobuf_present_uint(&trace->body, EVENT_VALUE, value);
}

void sight_trace_end_slice(struct sight_trace *trace, uint64_t track, uint64_t time_ns)
{
    sight_trace_open(trace, SIGHT_TRACE_END, track, time_ns, NULL);
    sight_trace_close(trace);
}

void sight_trace_sample(struct sight_trace *trace, uint32_t pid, uint32_t tid, uint64_t time_ns,
                        sight_id stack)
{
    bool kernel = trace->has_kernel_frames &&
                  sight_function_at(trace->catalog, sight_leaf_function(trace->catalog, stack)).kind ==
                      SIGHT_FRAME_KERNEL;
    open_timed(trace, PACKET_SAMPLE, time_ns);
    sight_protobuf_present_uint(&trace->body, SAMPLE_CPU, 0);
    sight_protobuf_uint(&trace->body, SAMPLE_PID, pid);
    sight_protobuf_uint(&trace->body, SAMPLE_TID, tid);
    sight_protobuf_uint(&trace->body, SAMPLE_STACK, sight_number(&trace->stacks, stack));
    sight_protobuf_uint(&trace->body, SAMPLE_MODE, kernel ? MODE_KERNEL : MODE_USER);
    sight_trace_close(trace);
}

// Writes the fields of one interned entry, after its id.
typedef void entry_writer(struct sight_trace *trace, sight_id number, struct sight_buffer *out);

static void write_stack(struct sight_trace *trace, sight_id number, struct sight_buffer *out)
{
    sight_path_trace(&trace->path, trace->catalog, trace->stacks.ids[number], NULL);
    for (size_t i = trace->path.stacks.count; i--;) {
        sight_id frame = sight_stack_at(trace->catalog, trace->path.stacks.items[i]).frame;
        sight_protobuf_uint(out, STACK_FRAME, sight_number(&trace->frames, frame));
    }
}

// Readers merge frames with the same address, so each gets one of its own.
static void write_frame(struct sight_trace *trace, sight_id number, struct sight_buffer *out)
{
    struct sight_frame frame = sight_frame_at(trace->catalog, trace->frames.ids[number]);
    struct sight_function function = sight_named_function(trace->code, frame.function);
    sight_protobuf_uint(out, FRAME_NAME, sight_number(&trace->function_names, function.name));
    sight_protobuf_uint(out, FRAME_MAPPING, RUBY_MAPPING + sight_number(&trace->libraries, function.library));
    sight_protobuf_uint(out, FRAME_ADDRESS, number);
    sight_protobuf_uint(out, FRAME_FILE, sight_number(&trace->files, function.file));
    sight_protobuf_uint(out, FRAME_LINE, frame.line);
}

static void write_function_name(struct sight_trace *trace, sight_id number, struct sight_buffer *out)
{
    sight_protobuf_string(out, ENTRY_TEXT, sight_string(trace->catalog, trace->function_names.ids[number]));
}

static void write_file(struct sight_trace *trace, sight_id number, struct sight_buffer *out)
{
    sight_protobuf_string(out, ENTRY_TEXT, sight_string(trace->catalog, trace->files.ids[number]));
}

static void write_event_name(struct sight_trace *trace, sight_id number, struct sight_buffer *out)
{
    sight_protobuf_string(out, ENTRY_TEXT, sight_string(&trace->names, number));
}

// Readers put a slash before each part of a path.
static void write_mapping_path(struct sight_trace *trace, sight_id number, struct sight_buffer *out)
{
    const char *path = sight_string(trace->catalog, trace->libraries.ids[number - RUBY_MAPPING]);
    sight_protobuf_string(out, ENTRY_TEXT, *path ? path + (*path == '/') : "ruby");
}

static void write_mapping(struct sight_trace *trace, sight_id number, struct sight_buffer *out)
{
    (void)trace;
    sight_protobuf_uint(out, MAPPING_PATH, number);
}

static void write_interned(struct sight_trace *trace, uint32_t field, sight_id last,
                           entry_writer *write_entry, struct sight_buffer *out)
{
    for (sight_id number = 1; number <= last;) {
        size_t packet = begin_packet(out, FLAG_NEEDS_STATE);
        size_t interned = sight_protobuf_begin(out, PACKET_INTERNED);
        for (int i = 0; i < ENTRIES_A_PACKET && number <= last; i++, number++) {
            size_t entry = sight_protobuf_begin(out, field);
            sight_protobuf_uint(out, ENTRY_ID, number);
            write_entry(trace, number, out);
            sight_protobuf_end(out, entry);
        }
        sight_protobuf_end(out, interned);
        sight_protobuf_end(out, packet);
    }
}

// Each table numbers entries of those after it. Readers look an entry up only when an event uses it.
bool sight_trace_finish(struct sight_trace *trace, struct sight_buffer *out)
{
    sight_protobuf_end(out, begin_packet(out, FLAG_STATE_CLEARED));
    write_interned(trace, INTERNED_STACK, trace->stacks.last, write_stack, out);
    write_interned(trace, INTERNED_FRAME, trace->frames.last, write_frame, out);
    write_interned(trace, INTERNED_FUNCTION_NAME, trace->function_names.last, write_function_name, out);
    write_interned(trace, INTERNED_SOURCE_PATH, trace->files.last, write_file, out);
    write_interned(trace, INTERNED_MAPPING, RUBY_MAPPING + trace->libraries.last, write_mapping, out);
    write_interned(trace, INTERNED_MAPPING_PATH, RUBY_MAPPING + trace->libraries.last, write_mapping_path,
                   out);
    write_interned(trace, INTERNED_EVENT_NAME, trace->names.strings.last, write_event_name, out);
    sight_buffer_append(out, trace->body.bytes, trace->body.size);
    return !out->failed && !trace->body.failed && !trace->path.failed && !sight_catalog_failed(&trace->names);
}
