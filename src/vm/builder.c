#include "vm/builder.h"

#include <string.h>

#include "vm/frame.h"

struct sight_built_stack {
    sight_id frame, stack;
};

bool sight_builder_begin(struct sight_stack_builder *builder, size_t frames)
{
    builder->landmarks.frames.count = builder->landmarks.bytecode = builder->entries = 0;
    return SIGHT_RESERVE(&builder->landmarks.frames, frames + 1) &&
           SIGHT_RESERVE(&builder->built, frames + 1);
}

// A handler sits on its own method's frame: the VM has unwound the rest.
static void fold(const struct sight_catalog *catalog, struct sight_landmarks *named,
                 struct sight_landmark *handler)
{
    if (!named->frames.count)
        return;
    const struct sight_landmark *below = &named->frames.items[named->frames.count - 1];
    if (sight_frame_at(catalog, below->frame).function == sight_frame_at(catalog, handler->frame).function) {
        handler->entries += below->entries;
        named->frames.count--;
    }
}

void sight_builder_add(struct sight_stack_builder *builder, struct sight_catalog *catalog,
                       enum sight_naming naming, struct sight_landmark landmark)
{
    builder->entries += landmark.entries;
    if (naming == SIGHT_NAMED_HIDDEN || naming == SIGHT_NAMED_LABELS)
        return;
    landmark.entries = builder->entries;
    builder->entries = 0;
    if (naming == SIGHT_NAMED_FOLDED)
        fold(catalog, &builder->landmarks, &landmark);
    if (naming == SIGHT_NAMED_NOTHING)
        landmark.frame = sight_intern_marker(catalog, SIGHT_MARKER_UNKNOWN);
    builder->landmarks.frames.items[builder->landmarks.frames.count++] = landmark;
}

void sight_builder_add_gap(struct sight_stack_builder *builder, struct sight_catalog *catalog)
{
    builder->landmarks.frames.items[builder->landmarks.frames.count++] =
        (struct sight_landmark){ .frame = sight_intern_marker(catalog, SIGHT_MARKER_GAP) };
}

static void omit_middle(struct sight_catalog *catalog, struct sight_landmarks *named, size_t max_depth)
{
    struct sight_landmark *frames = named->frames.items;
    size_t gap = max_depth / SIGHT_ROOT_SHARE;
    size_t leaf_count = max_depth - gap - 1;
    size_t resumed = named->frames.count - leaf_count;
    struct sight_landmark marker = { .frame = sight_intern_marker(catalog, SIGHT_MARKER_GAP) };
    for (size_t i = gap; i < resumed; i++)
        marker.entries += frames[i].entries;
    frames[gap] = marker;
    memmove(frames + gap + 1, frames + resumed, leaf_count * sizeof *frames);
    named->frames.count = max_depth;
}

sight_id sight_builder_finish(struct sight_stack_builder *builder, struct sight_catalog *catalog,
                              size_t max_depth)
{
    if (!max_depth || max_depth > SIGHT_STACK_DEPTH_MAX)
        max_depth = SIGHT_STACK_DEPTH_MAX;
    if (builder->landmarks.frames.count > max_depth)
        omit_middle(catalog, &builder->landmarks, max_depth);
    sight_id stack = 0;
    for (size_t i = 0; i < builder->landmarks.frames.count; i++) {
        sight_id frame = builder->landmarks.frames.items[i].frame;
        struct sight_built_stack *built = &builder->built.items[i];
        if (i == builder->built.count || built->frame != frame) {
            *built = (struct sight_built_stack){ frame, sight_intern_stack(catalog, stack, frame) };
            builder->built.count = i + 1;
        }
        stack = built->stack;
    }
    return stack;
}

void sight_builder_deinit(struct sight_stack_builder *builder)
{
    SIGHT_FREE(&builder->landmarks.frames);
    SIGHT_FREE(&builder->built);
}
