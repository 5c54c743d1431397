// The table of methods: a metric by the names of frames.
#pragma once

#include "analysis/outline.h"

struct sight_method {
    sight_id name;     // a string
    sight_id function; // this and the line are where most of its value is
    uint32_t line;     // 0 when unknown
    uint64_t self;     // as the leaf
    uint64_t own;      // as the site: with the gems and C methods that it calls
    uint64_t total;    // anywhere on the stack; recursion counts once
    uint64_t self_samples, own_samples, total_samples;
    uint64_t even_samples; // see margins.h
};

struct sight_methods {
    struct sight_method *items;
    size_t count;
};

// The methods that have a total, by falling `self`. With `fold_blocks`, blocks count as their method. With
// the view's `options.lines`, each line is one. Deinit is due either way.
bool sight_methods_init(struct sight_methods *methods, const struct sight_view *view,
                        const struct sight_outline *outline, bool fold_blocks, struct sight_error *err);
void sight_methods_deinit(struct sight_methods *methods);

// What reports rank a method by. The application's answer for the gems and C methods that they call.
uint64_t sight_method_value(const struct sight_view *view, const struct sight_method *method,
                            uint64_t *samples);
bool sight_method_is_application(const struct sight_view *view, const struct sight_method *method);
